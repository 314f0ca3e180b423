"""What a strong model is told of the data, and what it can look at, on every database."""

import pytest

from tests.support.sites import ALL_MAKES, rows

MAKES = ALL_MAKES
pytestmark = pytest.mark.usefixtures("empty_store")

PARCELS = """
CREATE TABLE parcels (
    id int PRIMARY KEY, ref varchar(9) UNIQUE, country char(2), state int, speed int, doc json,
    raw text, grade varchar(9) CHECK (grade <> 'm_check'), sent date, owner varchar(9)
);
INSERT INTO parcels VALUES {values};
CREATE TABLE parcels_bak AS SELECT id, sent FROM parcels WHERE id < 9;
CREATE TABLE codes (kind varchar(20), code varchar(9), label text, PRIMARY KEY (kind, code));
INSERT INTO codes VALUES ('parcel_state', '1', 'm_label'), ('parcel_state', '2', 'Lost'),
    ('other', 'a', 'One'), ('other', 'b', 'Two');
CREATE VIEW queue AS SELECT CASE speed WHEN 1 THEN 'm_case' END AS word FROM parcels"""
COUNTRIES = "AT BE CH DE DK ES FI FR GB IE IT NL".split()  # noqa: SIM905
FACTS = [
    "about 48 rows",
    "ref varchar(9), -- unique",
    "all values: 'AT', 'BE', 'CH', 'DE', 'DK', 'ES', 'FI', 'FR', 'GB', 'IE', 'IT', 'NL'",
    "labels in codes where kind = 'parcel_state': 1 = 'm_label', 2 = 'Lost'; all values: 1, 2",
    "labels in queue: 1 = 'm_case'",
    "m_key.below text ('m_json')",
    "holds JSON as text, with elements text ('m_element')",
    "'m_check'",
    "2011-01-01 to 2014-12-01",
    "likely a stale copy of parcels",
    "defined as SELECT",
    "CREATE VIEW queue",
]
LOOKS = "-- Look: keys parcels.doc\n-- Look: values parcels.raw m\n-- Look: table parcels"
POLICY = """[[policy]]
users = ["alice"]
rows.parcels = "owner = 'nobody'"
hide = ["parcels.grade", "codes.label"]
"""


@pytest.fixture
def parcels(library):
    values = (
        f"""({n}, 'r{n}', '{COUNTRIES[n % 12]}', {1 + n % 2}, {n % 2},
        '{{"m_key": {{"below": "m_json"}}, "mail": "secret@example.com"}}', '["m_element"]',
        'A', '{2011 + n // 12}-{1 + n % 12:02}-01', 'bob')"""
        for n in range(48)
    )
    library.run(PARCELS.format(values=", ".join(values)))
    library.grant("parcels", "parcels_bak", "codes", "queue")
    with library.connect() as connection:
        yield connection


def explain(connection, question, verbose=""):
    return dict(rows(connection, f"EXPLAIN {verbose} ASK '{question}'"))


def test_the_prompt_holds_what_a_person_would_look_at(parcels, model):
    model.script("SELECT 1")
    told = explain(parcels, "count the parcels", "VERBOSE")
    assert [fact for fact in FACTS if fact not in model.prompts[0]] == []
    assert "secret" not in model.prompts[0]
    assert told["prompt 1"] == model.prompts[0]
    assert "parcels.state (lookup table): labels in codes" in told["facts"]
    assert explain(parcels, "count the parcels", "(VERBOSE)")["prompt 1"] == model.prompts[0]
    assert "prompt 1" not in explain(parcels, "count the parcels")
    assert len(model.prompts) == 1


@pytest.mark.makes("postgresql", "mariadb", "sqlite")
def test_a_policy_withholds_each_fact_and_governs_looks(site, library, parcels, model, tmp_path):
    (tmp_path / "policy.toml").write_text(POLICY)
    model.script(LOOKS, "SELECT count(*) FROM parcels WHERE country = 'Germany'")
    with (
        site.start_proxy("--config", tmp_path / "policy.toml") as proxy,
        library.connect("alice", proxy) as alice,
    ):
        shown = str(explain(alice, "count the parcels", "VERBOSE")) + model.prompts[-1]
    assert "-- Look: keys parcels.doc" in shown
    assert not any(marker in shown for marker in (" m_", "'m_", "48 rows", "2014", "'DE'", "grade"))


def test_looks_read_the_rows_as_they_are_now(library, parcels, model):
    model.script("SELECT 1")
    explain(parcels, "index them")
    library.run(
        """UPDATE parcels SET doc = '{"m_key": {"below": "Stolen"}}', grade = 'B+' WHERE id = 3"""
    )
    model.script(
        "-- Look: values parcels.doc stolen\n-- Look: values `parcels`.grade b\n"
        "-- Look: values authors.email assis\n-- Look: table nothing",
        "SELECT 2",
    )
    assert rows(parcels, "ASK 'stolen parcels'") == [(2,)]
    findings = model.prompts[-1].partition("Question: ")[2]
    for text in ("('Stolen', 'm_json')", "Found: 'B+'", "personal data", "no such table"):
        assert text in findings
    assert "example.com" not in findings


def test_a_view_does_not_open_a_personal_column_to_looks(library, model):
    library.run(
        """CREATE TABLE staff (last_name text, ward text);
        INSERT INTO staff VALUES ('Secret', 'A1');
        CREATE VIEW inside AS SELECT upper(last_name) AS who, ward FROM staff;
        CREATE VIEW report AS SELECT who AS label, ward FROM inside"""
    )
    model.script("-- Look: values report.label\n-- Look: values report.ward", "SELECT 1")
    with library.connect() as connection:
        explain(connection, "the report")
    assert "Found: 'A1'" in model.prompts[1]
    assert "secret" not in model.prompts[1].lower()


def test_a_blank_result_is_explained(site, parcels, model):
    below = (
        "json_value(doc, '$.m_key.below')" if site.make == "mariadb" else "doc->>'$.m_key.below'"
    )
    if site.make == "postgresql":
        below = "doc->'m_key'->>'below'"
    cases = [
        ("count(*)", "country = 'Germany'", "'DE'"),
        ("sum(speed)", "speed = 1 AND state = 7", "state = 7; its values include 1, 2"),
        ("id", f"{below} = 'lost'", "'m_json'"),
        ("count(*)", "sent > '2020-01-01'", "from 2011-01-01 to 2014-12-01"),
        ("count(*)", "country LIKE 'Ger%'", "'DE'"),
        ("count(*)", "speed = 1 AND state = 1", None),
    ]
    for number, (cell, condition, evidence) in enumerate(cases):
        model.script(f"SELECT {cell} FROM parcels WHERE {condition}")
        told = explain(parcels, f"case {number} of 2020")
        assert "warning" in told if evidence else "warning" not in told, condition
        if evidence:
            assert evidence in told["warning"]
            assert evidence in model.prompts[-1].partition("a check of it found")[2]


def test_a_stale_copy_or_an_empty_table_draws_a_warning(parcels, model):
    model.script("SELECT count(*) FROM parcels_bak")
    assert "a stale copy of parcels" in explain(parcels, "count the parcels")["warning"]
    assert "warning" not in explain(parcels, "count parcels_bak")
    model.script("SELECT count(*) FROM notes")
    assert "notes is empty" in explain(parcels, "count the notes")["warning"]


def test_a_rare_value_is_found_beyond_the_sample(library, model):
    values = (f"({n}, '{'Zanzibar' if n == 7000 else f'port {n}'}')" for n in range(12000))
    library.run("CREATE TABLE trips (id int PRIMARY KEY, port varchar(20))")
    library.run(f"INSERT INTO trips VALUES {', '.join(values)}")
    model.script("SELECT 1")
    with library.connect() as connection:
        explain(connection, "trips to zanzibar")
    assert "trips.port = 'Zanzibar'" in model.prompts[0]


def test_a_knowledge_file_says_what_is_personal(library, nl2sql, model, tmp_path):
    library.run("CREATE TABLE customers (name text); INSERT INTO customers VALUES ('Acme AG')")
    library.run("CREATE TABLE authors_bak AS SELECT * FROM authors")
    (tmp_path / "k.toml").write_text(
        'version = 1\n[[column]]\nname = "customers.name"\npersonal = false\n'
        '[[column]]\nname = "authors.country"\npersonal = true'
    )
    model.script("SELECT 1")
    with library.connect() as connection:
        explain(connection, "before")
        assert nl2sql("knowledge", "import", library.url, "k.toml").returncode == 0
        model.script("-- Look: values authors.country", "SELECT 1")
        explain(connection, "after")
    shown = [("Acme" in prompt, "Japan" in prompt) for prompt in model.prompts]
    assert shown == [(False, True), (True, False), (True, False)]


@pytest.mark.makes("postgresql", "mysql")
def test_patterns_choose_the_tables(site, library, parcels, model):
    model.script("SELECT 1")
    settings = {"index_include": "*.PARCELS*,books", "index_exclude": "*_bak"}
    with site.start_proxy(**settings) as proxy, library.connect(proxy=proxy) as connection:
        shown = explain(connection, "parcels")["steps"].partition("\n")[0]
    assert set(shown.removeprefix("showed the model ").split(", ")) == {"parcels", "books"}
