"""Logs and statistics as the servers themselves write them."""

import gzip
from contextlib import closing

import psycopg
import pytest

from tests.support.firm import FIRM, REPORTS
from tests.support.mysql import run_mysql
from tests.support.servers import PASSWORD, run_postgres
from tests.support.sites import rows

pytestmark = pytest.mark.timeout(300)
FILTER = "7 of 7 reports by 2 logins | accounts.is_test = 0"


def work(server, nl2sql, model):
    """Runs the reports under two logins, beside statements that must not be learnt."""
    server.create_database("other", FIRM)
    server.run("other", "SELECT sum(amount) AS elsewhere FROM invoices WHERE id > 0")
    for number, report in enumerate(REPORTS):
        with closing(server.connect("firm", ["admin", "alice"][number % 2])) as connection:
            rows(connection, report)
    model.script("SELECT sum(rate) AS our_own FROM rates WHERE kind = 'avg'")
    assert nl2sql("ask", server.url("firm"), "the sum of rates").returncode == 0


def learnt(nl2sql, url, *sources):
    nl2sql("learn", url, "--forget")
    told = nl2sql("learn", url, *sources)
    assert " 7 reports" in told.stdout and " 0 could not be read" in told.stdout, told
    shown = nl2sql("learn", url, "--show").stdout
    assert "our_own" not in shown and "elsewhere" not in shown
    return " ".join(shown.split())


def test_postgresql_logs_and_statistics(nl2sql, model, tmp_path):
    logging = {
        "logging_collector": "on",
        "log_destination": "stderr,csvlog,jsonlog",
        "log_filename": "pg.log",
        "log_line_prefix": "%m [%p] %q%u@%d ",
        "log_statement": "all",
        "shared_preload_libraries": "pg_stat_statements",
    }
    with run_postgres(tmp_path / "server", **logging) as server:
        server.create_database("firm", FIRM)
        server.run(
            "firm", f"CREATE ROLE alice LOGIN PASSWORD '{PASSWORD}' IN ROLE pg_read_all_data"
        )
        url = server.url("firm")
        assert "CREATE EXTENSION" in nl2sql("learn", url, "--statistics").stderr
        server.run("firm", "CREATE EXTENSION pg_stat_statements")
        work(server, nl2sql, model)
        with pytest.raises(psycopg.Error):
            server.run("firm", "SELECT sum(amount) AS elsewhere\nFROM invoices GROUP BY amonut")
        for name in ("pg.log", "pg.csv", "pg.json"):
            (log,) = (tmp_path / "server").rglob(name)
            (tmp_path / "rotated.gz").write_bytes(gzip.compress(log.read_bytes()))
            assert FILTER in learnt(nl2sql, url, log if name == "pg.log" else "rotated.gz")
        shown = learnt(nl2sql, url, "--statistics")
        assert "6 reports by 2 logins | accounts.id = invoices.payer" in shown


@pytest.mark.parametrize("make", ["mariadb", "mysql"])
def test_mysql_logs_and_statistics(make, nl2sql, model, tmp_path):
    general, slow = tmp_path / "general.log", tmp_path / "slow.log"
    flags = ["--general-log", f"--general-log-file={general}", "--performance-schema=on"]
    flags += ["--slow-query-log", f"--slow-query-log-file={slow}", "--long-query-time=0"]
    with run_mysql(make, tmp_path / "server", *flags) as server:
        server.create_database("firm", f"{FIRM}; GRANT SELECT ON firm.* TO alice")
        work(server, nl2sql, model)
        for log in (general, slow):
            assert FILTER in learnt(nl2sql, server.url("firm"), log)
        assert "accounts.id = invoices.payer" in learnt(nl2sql, server.url("firm"), "--statistics")
