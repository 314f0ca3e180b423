"""Logins over every mix of TLS, with MySQL's password cache cold and warm."""

import asyncio
from types import SimpleNamespace

import mysql.connector
import pymysql
import pytest

from nl2sql_catalog.databases.mysql.url import parse_url
from nl2sql_proxy.config.settings import Settings, TlsOptions
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.mysql.login import Agreement, Peer, Route
from nl2sql_proxy.protocols.mysql.packets import Packet
from nl2sql_proxy.protocols.mysql.server import MysqlProxy
from tests.support.mysql import mysql_program
from tests.support.servers import ADMIN, PASSWORD
from tests.support.sites import MYSQL_MAKES, ask, fails_with, rows

MAKES = MYSQL_MAKES


@pytest.mark.parametrize("upstream", ["disable", "prefer", "require", "socket"])
def test_every_mix_of_tls(site, library, keys, model, upstream):
    option = f"socket={site.server.socket}" if upstream == "socket" else f"sslmode={upstream}"
    tls = {"tls_certificate": keys / "proxy.crt", "tls_key": keys / "proxy.key"}
    if (site.make, upstream) == ("mariadb", "require"):  # This server offers no TLS.
        with pytest.raises(AssertionError, match="does not offer TLS"):
            site.start_proxy(url=f"{site.url()}?{option}").__enter__()
        return
    with site.start_proxy(url=f"{site.url()}?{option}", **tls) as proxy:
        for client_tls in (False, True):
            options = {"ssl": {"ca": keys / "proxy.crt"}} if client_tls else {}
            library.run("FLUSH PRIVILEGES")  # Empties the cache.
            with fails_with("28000"):
                library.connect("alice", proxy, password="wrong", **options)
            for _ in ("cold", "warm"):
                with library.connect("alice", proxy, **options) as session:
                    ((_, cipher),) = rows(session, "SHOW STATUS LIKE 'Ssl_cipher'")
                    assert ask(session, "SELECT count(*) FROM books") == [(3,)]
            wanted = upstream == "require" or (upstream == "prefer" and client_tls)
            assert bool(cipher) == (wanted and site.make == "mysql")
            library.run("FLUSH PRIVILEGES")
            flags = ["--ssl-mode=REQUIRED" if client_tls else "--ssl-mode=DISABLED"]
            flags += ["--get-server-public-key", "-Ne", "SELECT 7"]
            finished = site.address(proxy).cli(library.name, *flags, program=mysql_program("mysql"))
            assert finished.stdout == "7\n", finished.stderr


def test_stock_clients_log_in_to_a_default_proxy(site, library, home):
    def cli(*flags, **program):
        library.run("FLUSH PRIVILEGES")
        finished = site.address().cli(library.name, *flags, "-Ne", "SELECT 7", **program)
        return finished.stdout or finished.stderr

    stock = {"program": mysql_program("mysql")}
    pinned = ["--ssl-mode=VERIFY_IDENTITY", f"--ssl-ca={home}/proxy.crt"]
    assert cli(**stock) == cli("--compress", **stock) == cli(*pinned, **stock) == "7\n"
    assert cli("--ssl") == cli("--compress") == "7\n"
    if site.make == "mysql":
        library.run("CREATE USER careful IDENTIFIED BY 'pass-4-tests' REQUIRE SSL")
        library.run("GRANT SELECT ON books TO careful")
        assert cli(user="careful", **stock) == "7\n"


def test_connector_python(site, library, model):
    def fetch(**options):
        place = {"host": "127.0.0.1", "port": site.proxy.port, "database": library.name}
        login = {"user": ADMIN, "password": PASSWORD, "collation": "utf8mb4_general_ci"}
        with mysql.connector.connect(**place, **login, use_pure=True, **options) as connection:
            return rows(connection, "ASK 'echo SELECT 7'")

    with pytest.raises((mysql.connector.Error, mysql.connector.Warning), match="SELECT 7"):
        fetch(raise_on_warnings=True)
    assert fetch(raise_on_warnings=True, init_command="SET sql_notes = 0") == [(7,)]
    with pytest.raises(mysql.connector.Error, match="does not compress"):
        fetch(compress=True)


def test_tls_can_be_required_and_connections_limited(site, library, keys):
    tls = {"tls_certificate": keys / "proxy.crt", "tls_key": keys / "proxy.key"}
    with site.start_proxy(tls_require="on", limits_connections=1, **tls) as proxy:
        with pytest.raises(pymysql.Error, match="requires TLS"):
            library.connect(proxy=proxy)
        with (
            library.connect(proxy=proxy, ssl={"ca": keys / "proxy.crt"}),
            pytest.raises(pymysql.Error, match="limit of 1 connections"),
        ):
            library.connect(proxy=proxy)


def test_jdbc_logs_in_over_tls(site, library, keys):
    tls = {"tls_certificate": keys / "proxy.crt", "tls_key": keys / "proxy.key"}
    with site.start_proxy(tls_require="on", **tls) as proxy:
        asked = "ASK 'echo SELECT max(title) FROM books WHERE id = 3'"
        assert "Kokoro" in site.clients["jdbc"].fetch(proxy, library.name, "tls", asked)


@pytest.mark.parametrize(
    ("url", "answer"), [("mysql://h/d", b""), ("mysql://h/d?socket=/run/x", b"anything")]
)
def test_another_machine_cannot_borrow_the_servers_trust(url, answer):
    async def lets_in():
        return Packet(2, bytes(7))

    proxy = MysqlProxy(parse_url(url), Settings(tls=TlsOptions(generate=False)), SimpleNamespace())
    peer, route = Peer(lets_in, lambda _: None), Route(False, False, False)
    with pytest.raises(LoginRefused, match="without a password"):
        asyncio.run(proxy.log_in(peer, peer, ("root", answer), Agreement(1, True, b""), route))
