"""Inferred joins, profiles, mistyped values, odd names and very large schemas."""

from dataclasses import replace

import pytest

from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.sqlite.dialect import SqliteDialect
from tests.support.scripted_model import Http
from tests.support.sites import rows

NO_KEYS = """
CREATE TABLE customers (id int, city text, since text, tier int);
CREATE TABLE products (id int);
CREATE TABLE airports (code text PRIMARY KEY);
CREATE TABLE orders (id int, billing_customer_id int, product_id int, origin text);
CREATE TABLE customer_notes (customer_id int PRIMARY KEY);
INSERT INTO customers VALUES
    (1, ' São Paulo ', '31/01/2020', 1), (2, 'Edinburgh', '02/03/2021', NULL),
    (3, 'Room 1017', '05/03/2021', 5), (4, '東京都', '06/03/2021', NULL);
INSERT INTO products VALUES (70), (80), (90);
INSERT INTO airports VALUES ('OSL'), ('FCO'), ('BRN'), ('CDG');
INSERT INTO orders VALUES (1, 1, 1, 'OSL'), (2, 2, 2, 'FCO'), (3, 3, 3, 'BRN'), (4, 3, 3, 'BRN')"""
FILLERS = "".join(f"CREATE TABLE part_{n} (id int, amount int, tax int);" for n in range(40))


def select(catalog, question, budget=1500):
    retriever = Retriever(catalog, dict.fromkeys(catalog.tables, Access()), SqliteDialect(""))
    return retriever.select(Search(catalog, question, None), budget)


def test_joins_are_inferred_from_names_and_values_and_marked(catalog_of):
    catalog = catalog_of(NO_KEYS)
    keys = {
        (table.name.name, *key.columns, key.parent.name)
        for table in catalog.tables.values()
        for key in table.foreign_keys
    }
    assert keys == {  # Not product_id, whose values are not those of products.
        ("orders", "billing_customer_id", "customers"),
        ("orders", "origin", "airports"),
        ("customer_notes", "customer_id", "customers"),
    }
    assert "REFERENCES airports (code) -- inferred" in select(catalog, "orders").text


def test_profiles(catalog_of):
    catalog = catalog_of(NO_KEYS)
    _, _, since, tier = catalog.tables[TableName("main", "customers")].columns
    assert (since.profile.format, tier.profile[:4]) == ("date", (0.5, "number", "1", "5"))
    assert "since text, -- e.g. '02/03/2021'" in select(catalog, "customers since March").text
    assert "2021" not in select(catalog, "customers").text


@pytest.mark.parametrize(
    ("question", "values"),
    [
        ("who is in SAO PAULO?", [" São Paulo "]),
        ("who is in Edinbrugh?", ["Edinburgh"]),
        ("who is in Edinburg", ["Edinburgh"]),
        ("who is in room 1018", []),
        ("東京都の顧客", ["東京都"]),
    ],
)
def test_values_despite_case_accents_padding_and_typos(catalog_of, question, values):
    assert [found.value for found in select(catalog_of(NO_KEYS), question).values] == values


@pytest.mark.parametrize(
    ("name", "question"),
    [
        ("2024 Sales.Q1", "sales in 2024"),
        ("PurchaseOrderLines", "lines of each purchase"),
        ("Größen", "alle größen"),
        ("заказы", "все заказы"),
        ("顧客注文", "注文はいくつ"),
        ("amountlimits", "what are the amount limits"),
    ],
)
def test_odd_names_are_found(catalog_of, name, question):
    catalog = catalog_of(f'{FILLERS} CREATE TABLE "{name}" (x int)')
    assert select(catalog, question, 200).tables[0].name.name == name


def test_wide_tables_give_up_columns_before_a_table_is_dropped(catalog_of):
    wide = ", ".join(f"reading_{n} int" for n in range(1000))
    catalog = catalog_of(
        f"""{FILLERS} CREATE TABLE probes ({wide}, humidity int, id int PRIMARY KEY);
        CREATE TABLE sites ({wide}, altitude int, id int PRIMARY KEY);
        CREATE TABLE x7 (a int REFERENCES probes, b int REFERENCES sites)"""
    )
    selection = select(catalog, "humidity of probes by altitude of sites")
    assert {"probes", "sites", "x7"} == set(selection.names[:3])
    assert all(text in selection.text for text in ("humidity", "altitude", "REFERENCES sites (id)"))
    assert estimate_tokens(selection.text) <= 1500


def test_in_a_large_schema_grants_and_changes_still_count(start_proxy, postgres, database, model):
    postgres.run(database, "".join(f"CREATE TABLE part_{n} (id int);" for n in range(1100)))
    postgres.run(database, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO bob")
    model.script("SELECT 1")
    with start_proxy(embedding_name="none") as proxy:
        for user in ("alice", "bob"):
            with proxy.connect(database, user) as session:
                rows(session, "ASK 'count the parts and books'")
            assert ("part_" in model.prompts[-1]) == (user == "bob")
        postgres.run(database, "CREATE TABLE comets (tail int); GRANT SELECT ON comets TO bob")
        with proxy.connect(database, "bob") as session:
            rows(session, "ASK 'the longest tail of all comets'")
        assert "CREATE TABLE comets" in model.prompts[-1]


def test_only_what_changed_is_embedded_again(nl2sql, postgres, database, model):
    model.script(lambda r: Http(200, {"data": [{"embedding": [1.0, len(t)]} for t in r["input"]]}))
    settings = {"embedding_url": model.url, "embedding_name": database}
    nl2sql("index", postgres.url(database), **settings)
    postgres.run(database, "ALTER TABLE notes ADD mood text")
    model.requests.clear()
    nl2sql("index", postgres.url(database), **settings)
    assert [text for r in model.requests for text in r["input"]] == [
        "ready",
        "notes: n, mood",
        "mood",
    ]


def test_what_was_asked_outlasts_keys_and_comments_keep_to_the_budget(catalog_of):
    parents = [f"dimension_{n}" for n in range(12)]
    keys = ", ".join(f"{name}_id int REFERENCES {name}" for name in parents)
    script = "".join(f"CREATE TABLE {name} (id int PRIMARY KEY, label text);" for name in parents)
    catalog = catalog_of(f"{script} CREATE TABLE sales ({keys}, revenue int)")
    catalog.tables = {name: replace(t, comment="表" * 300) for name, t in catalog.tables.items()}
    for budget in (300, 750, 1500):
        text = select(catalog, "total revenue of sales", budget).text
        assert ("revenue" in text, estimate_tokens(text) <= budget) == (True, True)


def test_hidden_and_personal_values_leave_no_trace(catalog_of):
    catalog = catalog_of(
        """CREATE TABLE aa (x text); CREATE TABLE zz (x text, y text, cc int);
        INSERT INTO aa VALUES ('Jonsen');
        INSERT INTO zz VALUES ('', 'Falcon', 4111111111111111), ('', 'Jonson', 1)"""
    )
    assert "4111" not in repr(catalog.tables)
    retriever = Retriever(
        catalog, dict.fromkeys(catalog.tables, Access(frozenset("x"))), SqliteDialect("")
    )
    falcon, other, jonson = (
        retriever.select(Search(catalog, f"rows for {word}", None), 1500)
        for word in ("Falcon", "Heron", "Jonson")
    )
    assert falcon.names == other.names
    assert [found.value for found in jonson.values] == ["Jonsen"]
