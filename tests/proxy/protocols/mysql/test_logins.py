"""Logins over every mix of TLS, with MySQL's password cache cold and warm."""

import asyncio
from types import SimpleNamespace

import pymysql
import pytest

from nl2sql_catalog.databases.mysql.url import parse_url
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.mysql.login import Agreement, Peer, Route
from nl2sql_proxy.protocols.mysql.packets import Packet
from nl2sql_proxy.protocols.mysql.server import MysqlProxy
from tests.support.mysql import mysql_program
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

    proxy = MysqlProxy(parse_url(url), Settings(), SimpleNamespace())
    peer, route = Peer(lets_in, lambda _: None), Route(False, False, False)
    with pytest.raises(LoginRefused, match="without a password"):
        asyncio.run(proxy.log_in(peer, peer, ("root", answer), Agreement(1, True, b""), route))
