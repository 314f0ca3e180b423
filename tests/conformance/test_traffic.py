import pytest

from tests.support.firm import FIRM
from tests.support.servers import eventually

MAKES = ["postgresql", "mariadb", "sqlite"]
pytestmark = [pytest.mark.usefixtures("empty_store"), pytest.mark.timeout(600)]


def test_what_each_driver_prepares_is_learnt(site, library, nl2sql):
    library.run(FIRM)
    jobs = {
        f"{name}_{mode.replace(' ', '_')}": (client, mode)
        for name, client in site.clients.items()
        for mode in {"autocommit", "prepared", "pipeline"}.intersection(client.modes)
        if client.placeholder
    }

    def is_learnt():
        for alias, (client, mode) in jobs.items():
            sql = (
                f"SELECT sum(amount) AS {alias} FROM invoices WHERE currency = {client.placeholder}"
            )
            client.fetch(site.address(proxy), library.name, mode, sql, "EUR")
        shown = nl2sql("learn", library.url, "--show").stdout
        return all(f"AS {alias}" in shown for alias in jobs)

    with site.start_proxy(learn_traffic=True) as proxy:
        eventually(is_learnt, 60)
    assert "Traceback" not in proxy.log


def test_guarded_sql_is_learnt_too(site, library, nl2sql):
    library.run(FIRM)
    client = site.clients["pymysql" if site.make == "mariadb" else "jdbc"]

    def is_learnt():
        sql = "SELECT sum(amount) AS guarded FROM invoices WHERE state = 2"
        client.fetch(site.address(proxy), library.name, "prepared", sql)
        return "AS guarded" in nl2sql("learn", library.url, "--show").stdout

    with site.start_proxy("--read-only", learn_traffic=True) as proxy:
        eventually(is_learnt, 60)
