"""Data in which all that alice may not read holds the word "secret"."""

CRM = """
CREATE TABLE deals (owner name, tenant text, stage text);
INSERT INTO deals SELECT deal.*
FROM (VALUES ('alice', 'a', 'Open Lead'), ('bob', 'b', 'SECRET Merger')) deal,
    generate_series(1, 10);
GRANT SELECT ON deals TO alice, bob;
"""
BY_ROLE = """ALTER TABLE deals ENABLE ROW LEVEL SECURITY;
CREATE POLICY p ON deals USING (owner = current_user);"""
QUESTION = "count open lead and secret merger deals"


def by_setting(expression):
    return f"""ALTER TABLE deals ENABLE ROW LEVEL SECURITY;
    CREATE POLICY p ON deals USING (tenant = {expression});"""


_NAMES = ["table", "column", "schema", "key", "rls", "setting", "views", "partition"]
_SQL = [
    "REVOKE ALL ON deals FROM alice; COMMENT ON TABLE deals IS 'secret'",
    """REVOKE ALL ON deals FROM alice; GRANT SELECT (owner) ON deals TO alice;
        ALTER TABLE deals RENAME stage TO secret_stage;
        COMMENT ON COLUMN deals.tenant IS 'secret'""",
    "CREATE SCHEMA secret; ALTER TABLE deals SET SCHEMA secret",
    """ALTER TABLE authors RENAME TO secret_authors; REVOKE ALL ON secret_authors FROM alice;
        DROP TABLE deals""",
    BY_ROLE,
    by_setting("current_setting('app.tenant')"),
    BY_ROLE
    + """CREATE VIEW mine WITH (security_invoker) AS TABLE deals; GRANT SELECT ON mine TO alice;
        CREATE MATERIALIZED VIEW everyones AS TABLE deals""",
    """CREATE TABLE parted (LIKE deals) PARTITION BY LIST (tenant);
        ALTER TABLE parted ATTACH PARTITION deals DEFAULT; GRANT SELECT ON parted TO alice;
        ALTER TABLE parted ENABLE ROW LEVEL SECURITY;
        CREATE POLICY p ON parted USING (owner = current_user)""",
]
PROTECTIONS = dict(zip(_NAMES, _SQL, strict=True))

# Each kind of fact has a marker of its own, so that a test can tell which of them were shown.
FACTS = """
CREATE TYPE spot AS (floor text);
CREATE TABLE cases (
    id int PRIMARY KEY, doc jsonb, tags text[], spot spot, raw text, state int, urgency int,
    grade text CHECK (grade <> 'm_check'), opened date
);
INSERT INTO cases SELECT n, '{"m_key": "m_json"}', '{m_element}', ROW('m_field')::spot,
    '{"a": "m_text_json"}', 7001 + n % 2, n % 2, 'm_value', date '2011-01-01' + 30 * n
FROM generate_series(1, 37) n;
CREATE TABLE cases_old AS SELECT id, opened FROM cases WHERE id < 9;
CREATE TABLE codes (kind text, code text, label text, PRIMARY KEY (kind, code));
INSERT INTO codes VALUES ('case_state', '7001', 'm_label'), ('case_state', '7002', 'Shut'),
    ('other', 'a', 'One'), ('other', 'b', 'Two');
CREATE VIEW queue AS SELECT CASE urgency WHEN 1 THEN 'm_case' END AS word FROM cases
    WHERE grade <> 'm_definition';
GRANT SELECT ON cases, cases_old, codes, queue TO alice"""
LOOKS = [
    "-- Look: keys cases.doc\n-- Look: values cases.tags\n-- Look: values cases.spot\n"
    "-- Look: values cases.raw m",
    "-- Look: table cases\n-- Look: table queue\n-- Look: values cases.grade\n-- Look: find codes",
]
_OF_ROWS = ["m_key", "m_json", "m_element", "m_field", "m_text_json", "m_value"]
_OF_ROWS += ["about 37 rows", "2014-01-15", "opened ends at", "7001, 7002"]
_OF_VIEW = ["m_definition", "m_case"]
MARKED_FACTS = [*_OF_ROWS, *_OF_VIEW, "m_check", "m_label"]
_ONLY_ID = "REVOKE ALL ON cases FROM alice; GRANT SELECT (id) ON cases TO alice"
FACT_PROTECTIONS = {
    "rls": ("ALTER TABLE cases ENABLE ROW LEVEL SECURITY", _OF_ROWS),
    "columns": (
        f"{_ONLY_ID}; REVOKE ALL ON codes FROM alice",
        set(MARKED_FACTS) - {"about 37 rows"},
    ),
    "lookup": ("REVOKE ALL ON codes FROM alice", ["m_label"]),
    "lookup rls": ("ALTER TABLE codes ENABLE ROW LEVEL SECURITY", ["m_label"]),
    "view": ("REVOKE ALL ON queue FROM alice", _OF_VIEW),
}
"""Each protection, with the markers that it keeps from alice."""

# The reports are those of tests.support.firm.
MARKED_OBSERVATIONS = ["is_test = 0", "= 'avg'", "'paid'", "state = 2", "= invoices.payer"]
MARKED_OBSERVATIONS += ["net_revenue"]
OBSERVATION_PROTECTIONS = {
    "table": (
        "REVOKE ALL ON accounts FROM alice",
        ["is_test = 0", "state = 2", "= invoices.payer", "net_revenue"],
    ),
    "column": (
        "REVOKE ALL ON invoices FROM alice; GRANT SELECT (id, payer, amount) ON invoices TO alice",
        ["= 'avg'", "'paid'", "state = 2", "net_revenue"],
    ),
    "rls": (
        "ALTER TABLE invoices ENABLE ROW LEVEL SECURITY",
        ["'paid'", "state = 2", "net_revenue"],
    ),
    "rls of a parent": (
        "ALTER TABLE accounts ENABLE ROW LEVEL SECURITY",
        ["is_test = 0", "net_revenue"],
    ),
}
