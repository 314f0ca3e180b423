"""What the index makes of stale copies, unnamed joins, lookup tables and satellites."""

import pytest

from nl2sql_catalog.index.personal_columns import PersonalColumns
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.schema import Access
from nl2sql_engine.databases.sqlite.dialect import SqliteDialect

NUMBERS = """CREATE TEMP TABLE ns AS
WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s WHERE n < 8000) SELECT n FROM s;"""


def select(catalog, question, budget=5000):
    access = dict.fromkeys(catalog.tables, Access())
    retriever = Retriever(catalog, access, SqliteDialect(""), is_detailed=True)
    return retriever.select(Search(catalog, question, None), budget)


def inferred(catalog):
    return {
        f"{name.name}.{key.columns[0]} > {key.parent.name}.{key.parent_columns[0]}"
        for name, table in catalog.tables.items()
        for key in table.foreign_keys
    }


def dated(name, first, last):
    return f"""CREATE TABLE {name} (id int, total int, placed date); INSERT INTO {name}
    SELECT n, n, date('2020-01-01', n || ' days') FROM ns WHERE n BETWEEN {first} AND {last};"""


@pytest.mark.parametrize(
    ("other", "days", "stale"),
    [
        ("orders_bak", (300, 500), "orders_bak"),
        ("stg_orders", (0, 0), "stg_orders"),
        ("orders_v2", (300, 500), "orders_v2"),
        ("orders_v2", (300, 2000), "orders"),
        ("orders_tmp", (300, 2000), "orders"),
        ("orders_v2", (300, 900), None),
        ("orders_archive", (1, 299), None),
        ("orders_old", (1, 299), None),
        ("returns", (300, 500), None),
    ],
)
def test_a_copy_is_told_by_its_rows_as_well_as_its_name(catalog_of, other, days, stale):
    catalog = catalog_of(NUMBERS + dated("orders", 300, 900) + dated(other, *days))
    assert [name.name for name in catalog.copies] == ([stale] if stale else [])
    selection = select(catalog, "the total of orders")
    assert selection.names[0] != stale
    assert selection.text.count("likely a stale copy") == bool(stale)


@pytest.mark.parametrize(
    ("other", "own_end", "other_end"),
    [
        ("temp_orders", "date('now')", "date('now')"),
        ("new_orders", "'2099-01-01'", "'2021-01-01'"),
        ("orders_v2", "'9999-12-31'", "'9999-12-31'"),
    ],
)
def test_recent_rows_and_far_dates_make_no_copy(catalog_of, other, own_end, other_end):
    catalog = catalog_of(
        f"""{NUMBERS} {dated("orders", 1, 300)} {dated(other, 1, 300)}
        INSERT INTO orders VALUES (0, 0, {own_end});
        INSERT INTO {other} VALUES (0, 0, {other_end})"""
    )
    assert catalog.copies == {}


def test_small_tables_and_views_give_away_no_people_or_secrets(catalog_of):
    catalog = catalog_of(
        """CREATE TABLE store (name text PRIMARY KEY, value text);
        INSERT INTO store VALUES ('smtp_password', 'secret'), ('theme', 'dark');
        CREATE TABLE doctors (id int PRIMARY KEY, name text, remark text, last_name text);
        INSERT INTO doctors VALUES (1, 'Jo Secret', 'secret leave', ''), (2, 'Al', 'none', '');
        CREATE TABLE visits (doctor_id int); INSERT INTO visits VALUES (1), (2);
        CREATE VIEW one AS SELECT x FROM (SELECT last_name AS x FROM doctors) WHERE x = 'Secret';
        CREATE VIEW two(full_name) AS SELECT 'Jo Secret'"""
    )
    assert "secret" not in select(catalog, "how many").text.lower()


STAFF = """CREATE TABLE staff (id int, last_name text, ward text, phones text, doc json);
INSERT INTO staff VALUES (1, 'Jo', 'A', '[]', '{"last_name": "Jo"}');"""


@pytest.mark.parametrize(
    "definition",
    [
        "SELECT replace(last_name, 'Secret', 'x') AS who FROM staff",
        "SELECT id FROM staff WHERE instr(last_name, 'Secret')",
        "SELECT id FROM staff WHERE doc ->> 'last_name' = 'Secret'",
        "SELECT last_name AS who FROM staff UNION SELECT 'Secret'",
        "WITH vip(n) AS (VALUES ('Secret')) SELECT id FROM staff JOIN vip ON n = last_name",
        "WITH s(i, x) AS (SELECT id, last_name FROM staff) SELECT i FROM s WHERE x = 'Secret'",
    ],
)
def test_a_definition_that_may_quote_a_person_is_withheld(catalog_of, definition):
    text = select(catalog_of(f"{STAFF} CREATE VIEW v AS {definition}"), "v").text
    assert ("CREATE VIEW v" in text, "Secret" in text) == (True, False)


@pytest.mark.parametrize(
    ("definition", "personal"),
    [
        ("SELECT id, doc ->> 'last_name' AS who FROM staff", {"who"}),
        ("SELECT j.value AS n FROM staff, json_each(staff.phones) j", {"n"}),
        ("SELECT * FROM (SELECT id, ward, last_name AS x FROM staff)", {"x"}),
        ("SELECT id, count(*) AS n FROM staff WHERE last_name > ''", set()),
    ],
)
def test_personal_columns_are_followed_through_views(catalog_of, definition, personal):
    tables = catalog_of(f"{STAFF} CREATE VIEW v AS {definition}").tables
    assert PersonalColumns(tables).of(tables["main", "v"]) == personal


def test_a_sample_is_not_passed_off_as_the_table(catalog_of):
    catalog = catalog_of(
        f"""{NUMBERS} CREATE TABLE log AS SELECT CASE WHEN n > 7000 THEN n END AS late,
        CASE WHEN n % 2 THEN '' ELSE 'open' END AS state FROM ns"""
    )
    text = select(catalog, "log").text
    assert ("often null" in text, "sampled values: 'open'; some blank" in text) == (True, True)


def test_joins_by_values_need_more_than_small_numbers_that_overlap(catalog_of):
    catalog = catalog_of(
        f"""{NUMBERS}
        CREATE TABLE firms (id int PRIMARY KEY, ledger_no int UNIQUE, handle text UNIQUE);
        INSERT INTO firms SELECT n, 50000 + 7 * n, 'h' || hex(n) FROM ns WHERE n <= 400;
        CREATE TABLE tills (id int PRIMARY KEY);
        INSERT INTO tills SELECT 49999 + n FROM ns WHERE n < 3000;
        CREATE TABLE stg_firms AS SELECT * FROM firms;
        CREATE TABLE sites AS SELECT n AS firm_id FROM ns WHERE n < 9;
        CREATE TABLE bills AS SELECT 50007 + 7 * (n % 300) AS debtor_no, 1 + n % 400 AS org_id,
            'h' || hex(1 + n % 200) AS tenant, 1 + n % 50 AS shelf_id, 1 + n % 390 AS minutes,
            50000 + n % 900 AS cents FROM ns WHERE n < 2000"""
    )
    assert {key for key in inferred(catalog) if not key.startswith("stg")} == {
        "sites.firm_id > firms.id",
        "bills.debtor_no > firms.ledger_no",
        "bills.org_id > firms.id",
        "bills.tenant > firms.handle",
    }


def test_no_join_runs_through_a_polymorphic_column(catalog_of):
    catalog = catalog_of(
        """CREATE TABLE items (id int PRIMARY KEY); CREATE TABLE posts (id int PRIMARY KEY);
        CREATE TABLE likes (item_id int, item_type text); CREATE TABLE stock (item_id, item_type);
        INSERT INTO items VALUES (1), (2);
        INSERT INTO likes VALUES (1, 'Blog::Post'), (2, 'Item');
        INSERT INTO stock VALUES (1, 'bulky'), (2, 'small')"""
    )
    assert inferred(catalog) == {"stock.item_id > items.id"}
    assert "refers to the table that item_type stands for" in select(catalog, "likes").text


def test_codes_get_their_labels_only_where_name_and_values_fit(catalog_of):
    catalog = catalog_of(
        """CREATE TABLE lookups (id int PRIMARY KEY, list text, sort int, code text, meaning text);
        INSERT INTO lookups VALUES
            (1, 'ORDR_STAT', 1, '10', 'Packed'), (2, 'ORDR_STAT', 2, '20', 'Lost'),
            (3, 'PAY_STAT', 1, '10', 'Due'), (4, 'PAY_STAT', 2, '20', 'Paid');
        CREATE TABLE wege (id int PRIMARY KEY, bezeichnung text);
        INSERT INTO wege VALUES (1, 'Luft'), (2, 'See');
        CREATE TABLE orders (status int, boxes int, weg int REFERENCES wege);
        INSERT INTO orders VALUES (10, 10, 1), (20, 20, 2), (10, 10, 1);
        CREATE TABLE payments (status int); INSERT INTO payments VALUES (7), (7), (8)"""
    )
    labels = {column: own[0].labels for (_, column), own in catalog.meanings.items()}
    assert labels == {"status": {"10": "Packed", "20": "Lost"}, "weg": {"1": "Luft", "2": "See"}}
    assert len(catalog.meanings) == 2


def test_a_central_table_goes_before_its_satellites(catalog_of):
    kinds = "int text varchar decimal datetime gallery tier_price media".split()  # noqa: SIM905
    others = "link option website relation super_link index_price".split()  # noqa: SIM905
    parent = "REFERENCES catalog_product_entity"
    catalog = catalog_of(
        "CREATE TABLE catalog_product_entity (entity_id int PRIMARY KEY, sku text);"
        + "".join(
            f"CREATE TABLE catalog_product_entity_{k} (entity_id int {parent});" for k in kinds
        )
        + "".join(f"CREATE TABLE catalog_product_{k} (product_id int {parent});" for k in others)
        + f"CREATE TABLE product_alert (product_id int {parent}, product_count int);"
    )
    assert select(catalog, "how many products are there", 300).names[0] == "catalog_product_entity"


@pytest.mark.parametrize(
    ("question", "values"),
    [
        ("firms by id", []),
        ("firms based abroad", []),
        ("lista de firmas", []),
        ("the top firms", []),
        ("firms in Basle", ["Basel"]),
        ("what acme bought", ["Acme Holding AG"]),
        ("firms with a late fee", ["late_fee"]),
    ],
)
def test_value_hints_are_relevant(catalog_of, question, values):
    catalog = catalog_of(
        """CREATE TABLE firms (id int, title text, country text, city text, flags json);
        INSERT INTO firms VALUES (1, 'Acme Holding AG', 'ID', 'Basel', '["late_fee"]'),
            (2, 'Top of the range tools', 'DE', '', '[]')"""
    )
    assert [found.value for found in select(catalog, question).values] == values
