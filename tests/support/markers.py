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
