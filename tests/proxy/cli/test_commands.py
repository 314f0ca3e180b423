import json
import re
from decimal import Decimal

import pytest

from tests.support.servers import PASSWORD, free_port

pytestmark = pytest.mark.usefixtures("proxy")  # It keeps the store running, which saves time.


def test_ask_in_each_format(nl2sql, postgres, database):
    question = "echo SELECT title, price, '=1+1' AS f, NULL AS n FROM books WHERE id = 2"
    command = ("ask", postgres.url(database), question)
    sql = question[5:].replace("books", "public.books")
    table = nl2sql(*command)
    assert table.stdout.splitlines()[2:] == [" Água Viva | 12.00 | =1+1 |", "(1 row)"]
    assert sql in table.stderr
    assert nl2sql(*command, "--sql").stdout == sql + "\n"
    assert nl2sql(*command, "--format=csv").stdout == "title,price,f,n\nÁgua Viva,12.00,'=1+1,\n"
    assert json.loads(nl2sql(*command, "--format=json").stdout, parse_float=Decimal) == {
        "sql": sql,
        "columns": ["title", "price", "f", "n"],
        "rows": [["Água Viva", Decimal("12.00"), "=1+1", None]],
    }


def test_ask_is_read_only(nl2sql, postgres, database):
    postgres.run(database, "CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s')")
    finished = nl2sql("ask", postgres.url(database), "echo SELECT * FROM v")
    assert (finished.returncode, finished.stdout) == (1, "")
    assert "read-only transaction" in finished.stderr


def test_index_and_search(nl2sql, postgres, database):
    indexed = nl2sql("index", postgres.url(database))
    assert (
        "3 tables and views, 11 columns (3 with sampled values), 1 foreign keys" in indexed.stdout
    )
    assert re.search(r"reading tables: 100%.*embedding tables: 100%", indexed.stderr, re.S)
    assert "1. authors" in nl2sql("search", postgres.url(database), "writers from Japan").stdout


def test_doctors_grants_are_enough_and_it_names_what_it_cannot_sample(
    nl2sql, postgres, database, model
):
    model.script("SELECT 1")
    postgres.run(
        database, "REVOKE ALL ON authors FROM bob; ALTER TABLE books ENABLE ROW LEVEL SECURITY"
    )
    report = nl2sql("doctor", postgres.url(database, "bob"))
    assert report.returncode == 0
    assert "public.books: row-level security" in report.stdout
    assert "public.authors (pen_name, country): no SELECT privilege" in report.stdout
    assert "public.authors (email): personal data" in report.stdout
    postgres.run(database, "".join(re.findall("GRANT .*", report.stdout)))
    assert "no SELECT privilege" not in nl2sql("doctor", postgres.url(database, "bob")).stdout
    assert postgres.run(database, "SELECT has_table_privilege('bob', 'authors', 'SELECT')") == [
        (False,)
    ]


def test_doctor_reports_each_part_that_fails(nl2sql):
    dead = "127.0.0.1:9"
    report = nl2sql(
        "doctor",
        f"postgresql://{dead}/d",
        model_url=f"http://{dead}",
        store_url=f"postgresql://{dead}",
    )
    assert report.returncode == 1
    assert re.findall(r"(\w+): FAILED", report.stdout) == ["store", "model", "database"]


def test_each_other_model_is_checked_and_blamed_by_its_own_section(nl2sql, model):
    faults = {"rewriter_name": "./typo.gguf", "judge_url": "nonsense", "planner_paths": "typo"}
    dead = f"http://127.0.0.1:{free_port()}"
    model.script("SELECT 1")
    report = nl2sql("doctor", planner_url=model.url, teacher_url=dead, **faults).stdout
    assert re.findall(r"(\w+): ok", report) == ["store", "audit", "disk", "model", "planner"]
    assert re.findall(r"(\w+): FAILED", report) == ["rewriter", "teacher", "judge", "paths"]
    assert {"[rewriter] name", "[teacher] url", "[judge] url"} <= set(
        re.findall(r"\[\w+] \w+", report)
    )
    assert "[model]" not in report


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("nonsense", 1, "No such file"),
        ("oracle://host/d", 2, "postgresql://"),
        ("postgresql://me:hunter2@host:port/d", 2, "bad host or port"),
        ("postgresql://me:12/hunter2@host/d", 2, "malformed"),
        ("postgresql://host/d?sslmode=maybe", 2, "bad sslmode"),
        ("postgresql://me:hunter2@127.0.0.1:9/d", 1, "Connection refused"),
        (
            "postgresql://admin:hunter2@127.0.0.1:{port}/postgres",
            1,
            "password authentication failed",
        ),
        ("postgresql://admin@127.0.0.1:{port}/postgres", 1, "password"),
        (f"postgresql://admin:{PASSWORD}@127.0.0.1:{{port}}/nowhere", 1, "Check the database name"),
    ],
)
def test_bad_urls(nl2sql, postgres, url, status, words):
    finished = nl2sql("serve", url.format(port=postgres.port))
    assert finished.returncode == status
    assert words in finished.stderr
    assert "hint:" in finished.stderr
    assert "hunter2" not in finished.stderr


def test_a_port_in_use(nl2sql, postgres):
    finished = nl2sql("serve", postgres.url("postgres"), "--listen", f"127.0.0.1:{postgres.port}")
    assert finished.returncode == 1
    assert "Address already in use" in finished.stderr


def test_a_bad_settings_file(nl2sql, tmp_path):
    (tmp_path / "nl2sql.toml").write_text('[model]\nnmae = "x"')
    finished = nl2sql("doctor")
    assert finished.returncode == 2
    assert "[model] nmae is not a setting\n  hint: Did you mean name?" in finished.stderr


def test_the_demo_shows_its_four_parts_whatever_the_model_writes(nl2sql, model):
    returned = "SELECT count(*) FROM orders WHERE status = 'returned'"
    model.script(lambda sent: "SELECT nothing" if "net revenue?" in str(sent) else returned)
    finished = nl2sql("demo", "--once")
    assert finished.returncode == 0, finished.stderr
    tenants, template, metric, convention = finished.stdout.split("\n=== ")[1:]
    acme, globex = (set(re.findall(r"\w+ \w+ +\| +\d+", own)) for own in tenants.split("globex=>"))
    assert len(acme) == len(globex) == 5 and acme.isdisjoint(globex)
    assert re.search(r"-- no model\n units *\n-+\n +\d+", template)
    assert "-- the model's SQL\nThe model had no answer" in metric
    assert "deleted_at IS NULL, in 4 of 4 reports" in convention
    assert "the SQL lacks orders.deleted_at IS NULL" in finished.stderr
