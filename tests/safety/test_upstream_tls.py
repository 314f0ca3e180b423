"""The URL's options for TLS and for several hosts, case by case against psql."""

import asyncio
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

from nl2sql_catalog.databases import tls
from nl2sql_catalog.databases.mysql.url import parse_url as parse_mysql_url
from nl2sql_catalog.databases.postgres.connect import chosen_server, connect
from nl2sql_catalog.databases.postgres.url import parse_url
from nl2sql_catalog.embedded.programs import server_account
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.protocols.postgres import tags
from nl2sql_proxy.protocols.postgres.handshake import begin_login
from tests.support.asking import ask, one
from tests.support.servers import ADMIN, PASSWORD, eventually, run_postgres

HAS_TLS = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
RULES = """local all all trust
hostssl only_tls all samehost scram-sha-256
hostnossl only_plain all samehost scram-sha-256
hostssl only_certified all samehost scram-sha-256 clientcert=verify-ca
hostssl only_md5 all samehost password
host postgres all samehost scram-sha-256
"""


@pytest.fixture(scope="module")
def server(keys, tmp_path_factory):
    with run_postgres(tmp_path_factory.mktemp("upstream")) as server:
        for name in ("server.crt", "server.key", "proxy.crt"):
            copied = shutil.copy(keys / name, server.server.data)
            if account := server_account():
                shutil.chown(copied, account.pw_uid)
        for name in ("only_tls", "only_plain", "only_certified", "only_md5"):
            server.run("postgres", f"CREATE DATABASE {name}")
        (server.server.data / "pg_hba.conf").write_text(RULES)
        server.run("postgres", "ALTER SYSTEM SET ssl = on")
        server.run("postgres", "ALTER SYSTEM SET ssl_ca_file = 'proxy.crt'")
        server.run("postgres", "SELECT pg_reload_conf()")
        eventually(lambda: server.run("postgres", HAS_TLS) == [(True,)])
        yield server


@pytest.fixture
def own_files(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".postgresql").mkdir()
    tls._context.cache_clear()
    return tmp_path / ".postgresql"


def by_psql(server, url):
    """Returns whether the connection had TLS, or None if there was none."""
    finished = subprocess.run(
        [server.programs / "psql", "-XAwtc", HAS_TLS, url], capture_output=True
    )
    return {b"t\n": True, b"f\n": False}.get(finished.stdout)


async def by_our_driver(url):
    connection = await connect(parse_url(url))
    has_tls = await connection.fetchval(HAS_TLS)
    await connection.close()
    return has_tls


async def by_the_relay(url):
    chosen = await chosen_server(parse_url(url))
    hello = f"\0\3\0\0user\0{chosen.user}\0database\0{chosen.database}\0\0".encode()
    upstream = await begin_login(chosen, hello)
    first, has_tls = await upstream.wait_for(upstream.framer.next_frame), bool(upstream.tls)
    upstream.transport.abort()
    return has_tls if first.tag == tags.AUTHENTICATION else None


def differences(server, urls):
    found = []
    for url, way in itertools.product(urls, [by_our_driver, by_the_relay]):
        try:
            ours = asyncio.run(way(url))
        except Nl2sqlError as error:
            ours = None
            assert any(word in error.hint for word in ("ssl", "channel_binding")), (url, error.hint)
        if ours != by_psql(server, url):
            found.append((url, way.__name__, ours))
    return found


@pytest.mark.parametrize("root", [None, "server.crt", "proxy.crt"])
def test_every_mode_with_each_root_file_and_rule(server, keys, own_files, root):
    if root:
        shutil.copy(keys / root, own_files / "root.crt")
    cases = itertools.product(["postgres", "only_tls", "only_plain"], MODES)
    assert not differences(server, [f"{server.url(name)}?sslmode={mode}" for name, mode in cases])


def test_the_other_options(server, keys, own_files):
    by_name = server.url("postgres").replace("127.0.0.1", "localhost")
    certified = f"sslcert={keys}/proxy.crt&sslkey={keys}/proxy.key"
    urls = [
        f"{server.url('postgres')}?sslrootcert=system",
        *(f"{server.url('postgres')}?sslrootcert=system&sslmode={mode}" for mode in MODES),
        *(f"{by_name}?sslrootcert={keys}/server.crt&sslmode={mode}" for mode in MODES),
        *(f"{server.url('postgres')}?sslnegotiation=direct&sslmode={mode}" for mode in MODES[:4]),
        *(
            f"{server.url('postgres')}?channel_binding=require&sslmode={mode}"
            for mode in MODES[2:4]
        ),
        f"{server.url('postgres')}?channel_binding=require&sslmode=disable",
        f"{server.url('only_md5')}?channel_binding=require",
        f"{server.url('postgres', password='')}?channel_binding=require",
        f"{server.url('postgres')}?channel_binding=require&sslmode=require&sslrootcert={keys}/proxy.crt",
        f"{server.url('only_certified')}?sslmode=require",
        f"{server.url('only_certified')}?sslmode=require&{certified}",
        f"{server.url('only_certified')}?{certified}",
        f"{server.url('postgres')}?ssl=true",
    ]
    assert not differences(server, urls)


def test_a_public_authority_is_trusted_only_with_the_name(server, keys, own_files, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(keys / "server.crt"))
    url = f"{server.url('postgres')}?sslrootcert=system"
    assert by_psql(server, url)
    assert not differences(server, [url, url.replace("127.0.0.1", "localhost")])


def test_a_providers_url_serves_questions(start_proxy, shared_proxy, server, keys, model):
    options = "sslmode=require&channel_binding=require&pgbouncer=true&options=-c%20work_mem%3D9MB"
    url = f"{server.url('only_tls')}?{options}"
    own = {"tls_certificate": keys / "server.crt", "tls_key": keys / "server.key"}

    async def work_mem():
        return await (await connect(parse_url(url))).fetchval("SHOW work_mem")

    assert asyncio.run(work_mem()) == "9MB"
    server.run("only_tls", "CREATE TABLE t (a int)")
    with start_proxy(url=url, **own) as proxy:
        for negotiation in ["postgres", "direct"] * 10:
            with proxy.connect("only_tls", sslmode="require", sslnegotiation=negotiation) as client:
                assert ask(client, "SELECT 1") == [(1,)]
                assert one(client, "SHOW work_mem") != "9MB"
                client.cancel_safe()


def test_a_failover(start_proxy, shared_proxy, model, tmp_path):
    def set_read_only(server, value):
        server.run("postgres", f"ALTER SYSTEM SET default_transaction_read_only = {value}")
        server.run("postgres", "SELECT pg_reload_conf()")

    def port_in_use():
        with proxy.connect("postgres") as connection:
            ((port,),) = ask(connection, "SELECT port FROM here")
            return port

    with run_postgres(tmp_path / "standby") as standby, run_postgres(tmp_path / "first") as first:
        for each in (standby, first):
            each.run("postgres", f"CREATE TABLE here AS SELECT {each.port} AS port")
        set_read_only(standby, "on")
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{first.port}"
        url = f"postgresql://{ADMIN}:{PASSWORD}@{hosts}/postgres?target_session_attrs=read-write"
        with start_proxy(url=url, source_name="failover") as proxy:
            assert port_in_use() == first.port
            first.server.leave()
            with pytest.raises(psycopg.OperationalError, match="cannot reach"):
                port_in_use()
            assert "no host is read-write" in proxy.log
            set_read_only(standby, "off")
            eventually(lambda: standby.run("postgres", "SHOW transaction_read_only") == [("off",)])
            assert port_in_use() == standby.port


def test_the_embedded_servers_socket_is_not_in_a_private_tmp(server):
    folder = Path(server.server.join().host).parent
    assert folder == (Path("/run") if os.geteuid() == 0 else server.server.folder) or (
        len(str(server.server.folder)) > 60
    )


@pytest.mark.parametrize(
    ("options", "mode", "roots"),
    [
        ("ssl-mode=REQUIRED", "require", None),
        ("sslMode=DISABLED", "disable", None),
        ("ssl-mode=VERIFY_IDENTITY&ssl-ca=ca.pem", "verify-full", "ca.pem"),
        ("ssl-ca=ca.pem", "verify-ca", "ca.pem"),
        ("sslaccept=strict", "verify-full", None),
        ("sslrootcert=system", "verify-full", "system"),
    ],
)
def test_mysqls_own_names_for_the_options(options, mode, roots):
    url = parse_mysql_url(f"mysql://u:p@h/d?{options}")
    assert (url.sslmode, url.sslrootcert) == (mode, roots)
