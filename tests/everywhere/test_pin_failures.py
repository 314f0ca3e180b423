"""What becomes of a pin whose SQL fails, or whose table goes away."""

import time

import pytest

from tests.support.servers import eventually
from tests.support.sites import ERRORS, ONE_PER_DIALECT, fails_with, quoted, rows

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")
COUNT = "SELECT count(*) FROM books"
ENDLESS = "SELECT max(a.n + b.n + c.n + d.n) FROM numbers a, numbers b, numbers c, numbers d"


@pytest.fixture
def fails_late(site, library):
    """SQL that fails only after the rows of a trial."""
    values = ", ".join([*(f"({n}, '{n}')" for n in range(200)), "(200, 'x')"])
    library.run(f"CREATE TABLE numbers (n int, t varchar(9)); INSERT INTO numbers VALUES {values}")
    library.run("ANALYZE TABLE numbers" if site.make == "mysql" else "ANALYZE")
    cell = "t::int" if site.make == "postgresql" else "json_extract(t, '$')"
    return f"SELECT {cell} FROM numbers"


@pytest.fixture(scope="module")
def hasty(site):
    with site.start_proxy(limits_statement_timeout=1, answer_replace_after=1) as proxy:
        yield proxy


def test_sql_that_fails_or_times_out_on_its_first_run_is_retired(library, hasty, fails_late, model):
    with library.connect(proxy=hasty) as connection:
        rows(connection, "SET nl2sql.strategy = 'direct'")  # It makes no trial.
        for question, sql in (("failing", fails_late), ("slow", ENDLESS)):
            model.script(sql)
            with pytest.raises(ERRORS):
                rows(connection, f"ASK '{question}'")
            model.reset()
            model.script(COUNT)
            assert rows(connection, f"ASK '{question}'") == [(3,)]
            assert "over all the rows" in model.prompts[0]


def test_a_pin_that_has_run_outlasts_a_failure(library, fails_late, model, store_rows):
    library.run("UPDATE numbers SET t = '0' WHERE n = 200")
    with library.connect() as connection:
        model.script(fails_late)
        assert len(rows(connection, "ASK 'numbers'")) == 201
        # A run's success is reported after a pause.
        eventually(lambda: store_rows("SELECT id FROM nl2sql.pins WHERE failed_runs IS NULL"))
        model.script(COUNT)
        library.run("UPDATE numbers SET t = 'x' WHERE n = 200")
        for _ in range(2):
            with pytest.raises(ERRORS):
                rows(connection, "ASK 'numbers'")


def test_the_clients_own_error_does_not_retire_a_pin(site, library, fails_late, model):
    with library.connect() as connection:
        model.script(COUNT, "SELECT 7")
        with pytest.raises(ERRORS):
            rows(connection, f"{fails_late}, nl2sql_ask('books') asked")
        assert rows(connection, "ASK 'books'") == [(3,)]


def test_teaching_runs_its_sql_first(library, fails_late, model):
    with library.connect() as connection:
        with pytest.raises(ERRORS):
            rows(connection, f"SELECT nl2sql_teach('numbers', {quoted(fails_late)})")
        model.script(COUNT)
        assert rows(connection, "ASK 'numbers'") == [(3,)]


def test_a_pin_waits_for_its_table_and_returns_with_it(library, hasty, model):
    library.run("CREATE TABLE sales (n int); INSERT INTO sales VALUES (5)")
    with library.connect(proxy=hasty) as connection:
        model.script("SELECT n FROM sales", "SELECT n + 1 FROM sales_backup")
        assert rows(connection, "ASK 'sales'") == [(5,)]
        for lasts in (False, True):
            library.run("ALTER TABLE sales RENAME TO sales_backup")
            with fails_with("NL001", "is missing"):
                rows(connection, "ASK 'sales'")
            time.sleep(1.1)
            if lasts:
                assert rows(connection, "ASK 'sales'") == [(6,)]
            library.run("ALTER TABLE sales_backup RENAME TO sales")
            if not lasts:
                assert len(model.prompts) == 1
            assert rows(connection, "ASK 'sales'") == [(5,)]
        assert len(model.prompts) == 2


@pytest.mark.makes("postgresql")
def test_two_brief_absences_are_no_lasting_change(site, library, model):
    library.run("CREATE TABLE sales (n int); INSERT INTO sales VALUES (5)")
    with (
        site.start_proxy(answer_replace_after=0.05) as proxy,
        library.connect(proxy=proxy) as connection,
    ):
        model.script("SELECT n FROM sales", "SELECT n + 1 FROM sales_backup")
        assert rows(connection, "ASK 'sales'") == [(5,)]
        for _ in range(2):
            library.run("ALTER TABLE sales RENAME TO sales_backup")
            with fails_with("NL001", "is missing"):
                rows(connection, "ASK 'sales'")
            library.run("ALTER TABLE sales_backup RENAME TO sales")
            time.sleep(0.6)


def test_then_follows_the_last_answer(library, model):
    with library.connect() as connection:
        model.script(COUNT, "-- Missing: weather", f"{COUNT} WHERE id > 1")
        rows(connection, "ASK 'how many books'")
        with fails_with("NL001"):
            rows(connection, "ASK 'the weather'")
        assert rows(connection, "THEN 'but the first'") == [(2,)]
        assert "Question: how many books; then but the first" in model.prompts[-1]
        assert rows(connection, "ASK 'how many books; then but the first'") == [(2,)]
        assert len(model.prompts) == 3
