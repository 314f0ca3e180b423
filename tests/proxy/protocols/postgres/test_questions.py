"""What users type, from real clients."""

import asyncio
import json
import signal
import subprocess
from datetime import date
from decimal import Decimal

import asyncpg
import pytest

from tests.support.asking import ask, echo, fails_with, notices_of, one

BOOK = "SELECT id, title, price, published FROM books ORDER BY id LIMIT 1"
BOOK_ROW = (1, "Dom Casmurro", Decimal("9.50"), date(1899, 1, 1))
IDS = echo("SELECT id FROM books ORDER BY id DESC")
ROW_FORMS = [
    "ASK 'what''s the first book; 100% sure?'",
    "ask which book came first",
    "which book came first?",
    "-- a note\n/* another /* nested */ */ What's the first book?;",
    "SELECT * FROM nl2sql_ask('the first book')",
    "SELECT NL2SQL_ASK($$the first book$$)",
]


@pytest.mark.parametrize("statement", ROW_FORMS)
def test_psycopg_gets_typed_rows(connection, model, statement):
    model.script(BOOK)
    notices = notices_of(connection)
    for options in [{}, {"binary": True}, {"prepare": True}, {"prepare": True, "binary": True}]:
        assert connection.execute(statement, **options).fetchall() == [BOOK_ROW]
    assert notices[-1] == BOOK.replace("books", "public.books")
    assert len(model.requests) == 1


@pytest.mark.parametrize("statement", ROW_FORMS)
def test_asyncpg_gets_typed_rows(proxy, database, model, statement):
    async def main():
        connection = await asyncpg.connect(proxy.url(database))
        assert [tuple(row) for row in await connection.fetch(statement)] == [BOOK_ROW]
        assert await connection.fetchval(statement, column=2) == Decimal("9.50")
        assert not connection.is_in_transaction()
        await connection.close()

    model.script(BOOK)
    asyncio.run(main())
    assert len(model.requests) == 1


def test_psql_asks_and_composes_with_gexec(proxy, database, model):
    model.script("```sql\nSELECT count(*) FROM authors WHERE country = 'Brazil';\n```")
    typed = "how many authors are in Brazil?;\nSELECT nl2sql('authors in Brazil') \\gexec\n"
    finished = proxy.psql(database, typed=typed)
    assert finished.stdout == "2\n2\n"
    assert "NOTICE:  00000: SELECT count(*) FROM public.authors WHERE" in finished.stderr
    assert model.prompts[0].endswith("Question: how many authors are in Brazil?")


def test_explain_ask(connection):
    explained = dict(connection.execute(f"EXPLAIN ASK {IDS}").fetchall())
    assert explained["sql"] == "SELECT id FROM public.books ORDER BY id DESC"
    assert explained["tables"] == "public.books"
    assert explained["tokens"] == "11 prompt, 7 reply"
    assert "attempt 1 passed" in explained["steps"]
    assert "generate" in explained["timings"]


def test_questions_as_parameters(proxy, database, connection):
    question = "echo SELECT id, title FROM books WHERE id = 3"
    sql = "SELECT id, title FROM public.books WHERE id = 3"
    assert one(connection, "SELECT nl2sql(%s)", [question]) == sql
    filtered = "SELECT title FROM nl2sql_ask(%s) WHERE id > %s"
    assert one(connection, filtered, [question, 2]) == "Kokoro"

    async def main():
        other = await asyncpg.connect(proxy.url(database))
        assert await other.fetchval("SELECT nl2sql($1)", question) == sql
        row = await other.fetchval("SELECT * FROM nl2sql_json($1::text)", question)
        assert json.loads(row) == {"id": 3, "title": "Kokoro"}
        with pytest.raises(asyncpg.FeatureNotSupportedError, match="nl2sql_json"):
            await other.fetch("SELECT * FROM nl2sql_ask($1)", question)
        assert await other.fetchval("SELECT 1") == 1
        await other.close()

    asyncio.run(main())


@pytest.mark.parametrize(
    ("statement", "rows"),
    [
        (f"SELECT max(id) FROM (SELECT * FROM nl2sql_ask({IDS})) t", [(3,)]),
        (f"WITH books AS (SELECT 99 AS id) SELECT min(id) FROM nl2sql_ask({IDS})", [(1,)]),
        (f"WITH a AS (SELECT * FROM nl2sql_ask({IDS})) SELECT count(*) FROM a", [(3,)]),
        (
            f"SELECT title FROM books JOIN nl2sql_ask({IDS}) q USING (id) WHERE id = 3",
            [("Kokoro",)],
        ),
        (f"SELECT count(*) FROM books, nl2sql_ask({IDS}) a, nl2sql_ask({IDS}) b", [(27,)]),
        (f"SELECT x FROM nl2sql_ask({IDS}) AS t(x) LIMIT 1", [(3,)]),
        (f"SELECT x FROM public.nl2sql_ask({IDS}) AS t(x text) LIMIT 1", [("3",)]),
        (f"SELECT j ->> 'id' FROM nl2sql_json({IDS}) j LIMIT 1", [("3",)]),
        (f"SELECT 1, left(nl2sql({IDS}), 9)", [(1, "SELECT id")]),
        (f"SELECT 3 IN (SELECT id FROM nl2sql_ask({IDS})) -- comment", [(True,)]),
    ],
)
@pytest.mark.parametrize("prepare", [False, True])
def test_nesting(connection, statement, rows, prepare):
    assert connection.execute(statement, prepare=prepare).fetchall() == rows


def test_a_column_list_may_not_drop_columns(connection):
    with fails_with("42601", "List every column"):
        connection.execute(f"SELECT * FROM nl2sql_ask({echo(BOOK)}) AS t(id int)")


def test_copy_to_stdout(connection):
    with connection.cursor().copy(f"COPY (SELECT * FROM nl2sql_ask({IDS})) TO STDOUT") as copy:
        assert list(copy.rows()) == [("3",), ("2",), ("1",)]


@pytest.mark.parametrize("query", [f"SELECT * FROM nl2sql_ask({IDS})", f"ASK {IDS}"])
@pytest.mark.parametrize("hold", [False, True])
def test_cursors(proxy, database, query, hold):
    with (
        proxy.connect(database, autocommit=hold) as connection,
        connection.cursor("rows", withhold=hold) as cursor,
    ):
        cursor.execute(query)
        assert cursor.fetchone() == (3,)
        connection.execute("INSERT INTO notes VALUES (1)")
        assert cursor.fetchall() == [(2,), (1,)]


def test_duplicate_column_names_are_made_unique(connection):
    sql = "SELECT a.id, b.id, 5 AS id_2 FROM authors a JOIN books b ON a.id = 4 ORDER BY 2 DESC"
    cursor = connection.execute(f"ASK {echo(sql)}")
    assert [column.name for column in cursor.description] == ["id", "id_3", "id_2"]
    assert cursor.fetchall() == [(4, 3, 5), (4, 2, 5), (4, 1, 5)]


def test_a_large_result_arrives_whole(connection):
    rows = ask(connection, "SELECT n, repeat('x', 50) FROM generate_series(1, 200000) n")
    assert [n for n, _ in rows] == list(range(1, 200_001))
    assert len(ask(connection, "SELECT repeat('x', 5000000)")[0][0]) == 5_000_000


@pytest.mark.parametrize(
    ("statement", "sqlstate", "words"),
    [
        ("ASK", "22023", "empty"),
        ("ASK ' ? '", "22023", "empty"),
        (f"ASK '{'why ' * 600}'", "54000", "limit is 2000"),
        (f"ASK '{'why ' * 600_000}'", "54000", "at most 1048576 bytes"),
        ("ASK 'delete all books'", "25006", "asks for a change"),
        ("INSERT INTO notes SELECT * FROM nl2sql_ask('x')", "25006", "only in a statement that"),
        ("CREATE TABLE t AS SELECT * FROM nl2sql_ask('x')", "25006", "HINT"),
        ("WITH d AS (DELETE FROM notes) SELECT * FROM nl2sql_ask('x')", "25006", "HINT"),
        ("SELECT * INTO TEMP t FROM nl2sql_ask('x')", "25006", "HINT"),
        ("COPY (SELECT * FROM nl2sql_ask('x')) TO '/tmp/nl2sql-test'", "25006", "HINT"),
        ("PREPARE p AS SELECT * FROM nl2sql_ask('x')", "25006", "HINT"),
        ("ASK 'delete all the books'", "25006", "asks for a change"),
        ("ASK how many books; INSERT INTO notes VALUES (7)", "0A000", "Quote the question"),
        ("SELECT nl2sql(title) FROM books", "0A000", "one quoted question"),
        ("SELECT 1, nl2sql_ask('x')", "0A000", "gives rows"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("prepare", [False, True])
def test_bad_questions_leave_the_connection_usable(
    connection, model, statement, sqlstate, words, prepare
):
    with fails_with(sqlstate, words):
        connection.execute(statement, prepare=prepare)
    assert one(connection, "SELECT 1") == 1
    assert model.requests == []


def test_ctrl_c_in_psql_stops_the_model_call(proxy, database, model):
    held = model.hold()
    command = [*proxy.psql_command(database), "-c", "how many books are there?"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as psql:
        assert held.arrived.wait(30)
        psql.send_signal(signal.SIGINT)
        assert "57014" in psql.communicate()[1]
    assert held.hung_up.wait(30)


def test_a_slow_answer_sends_progress(connection, model):
    held = model.hold()

    def release_on_progress(notice):
        if "waiting for the model" in notice.message_primary:
            held.release.set()

    connection.add_notice_handler(release_on_progress)
    assert one(connection, "ASK something slow") == 1


def test_a_model_that_is_too_slow(start_proxy, database, model):
    with start_proxy(answer_timeout=3) as proxy, proxy.connect(database) as connection:
        held = model.hold()
        for _ in range(10):  # On a busy machine the first ones time out before the model call.
            with pytest.raises(Exception, match=r"within 3 seconds|not running") as caught:
                connection.execute("ASK something slow")
            if held.arrived.is_set():
                break
        assert caught.value.sqlstate == "57014"
        assert held.hung_up.wait(30)
        assert one(connection, "SELECT 1") == 1


def test_a_model_that_is_down(start_proxy, database):
    with start_proxy(model_url="http://127.0.0.1:9/v1") as proxy, proxy.connect(database) as conn:
        with fails_with("NL002", r"cannot reach the model at 127.0.0.1:9\nHINT"):
            conn.execute("ASK anything")
        assert one(conn, "SELECT 1") == 1


def test_an_error_is_fed_back(connection, model):
    model.script(
        "SELECT titling FROM books", "SELECT title FROM bookset", "SELECT min(title) FROM books"
    )
    assert one(connection, "ASK the first title") == "Dom Casmurro"
    assert 'column "titling" does not exist. There is books.title.' in model.prompts[1]
    assert "There is public.books." in model.prompts[2]


@pytest.mark.parametrize(
    ("replies", "calls"),
    [(["I like turtles."], 2), (["SELECT a", "SELECT b", "SELECT c", "SELECT 1"], 3)],
)
def test_nonsense_is_tried_a_bounded_number_of_times(connection, model, replies, calls):
    model.script(*replies)
    with fails_with("NL001", "no usable SQL"):
        connection.execute("ASK anything")
    assert len(model.requests) == calls
