"""TLS on both legs, and logins that the server would not challenge."""

import asyncio
import shutil
from types import SimpleNamespace

import asyncpg
import psutil
import psycopg
import pytest

from nl2sql_catalog.databases.postgres.channel_binding import SSL_REQUEST
from nl2sql_catalog.embedded.programs import server_account
from nl2sql_proxy.protocols.common.handshake import LoginRefused
from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.handshake import Handshake
from nl2sql_proxy.protocols.postgres.login import Login
from tests.support.asking import ask, fails_with, one
from tests.support.clients.drivers import CLIENTS
from tests.support.servers import PASSWORD, eventually, run_postgres

UPSTREAM_TLS = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def secure(keys, tmp_path_factory):
    with run_postgres(tmp_path_factory.mktemp("secure")) as server:
        for name in ("server.crt", "server.key"):
            copied = shutil.copy(keys / name, server.server.data)
            if account := server_account():
                shutil.chown(copied, account.pw_uid)
        server.run("postgres", "ALTER SYSTEM SET ssl = on")
        server.run("postgres", "SELECT pg_reload_conf(); CREATE TABLE t ()")
        eventually(lambda: server.run("postgres", UPSTREAM_TLS) == [(True,)])
        yield server


@pytest.fixture
def tls_proxy(start_proxy, shared_proxy, secure, keys, model):
    def start(own, upstream=f"sslmode=verify-full&sslrootcert={keys}/server.crt", **settings):
        if own:
            settings |= {"tls_certificate": keys / f"{own}.crt", "tls_key": keys / f"{own}.key"}
        return start_proxy(url=f"{secure.url('postgres')}?{upstream}", **settings)

    return start


def test_with_the_servers_certificate_channel_binding_works(tls_proxy, keys):
    strict = {"sslmode": "verify-full", "sslrootcert": keys / "server.crt"}
    with tls_proxy("server", tls_require="on") as proxy:
        with proxy.connect("postgres", channel_binding="require", **strict) as connection:
            assert one(connection, UPSTREAM_TLS)
            assert len(ask(connection, "SELECT generate_series(1, 100000)")) == 100_000
            connection.cancel_safe()
        with pytest.raises(psycopg.OperationalError, match="requires TLS"):
            proxy.connect("postgres", sslmode="disable")


def test_with_its_own_certificate_the_error_names_the_remedies(tls_proxy):
    async def by_asyncpg():
        connection = await asyncpg.connect(proxy.url("postgres"), ssl="require")
        assert await connection.fetchval(UPSTREAM_TLS)
        await connection.close()

    with tls_proxy("proxy") as proxy:
        with pytest.raises(psycopg.OperationalError, match="channel_binding=disable"):
            proxy.connect("postgres", sslmode="require")
        for options in (
            {"sslmode": "require", "channel_binding": "disable"},
            {"sslmode": "disable"},
        ):
            with proxy.connect("postgres", **options) as connection:
                assert one(connection, UPSTREAM_TLS)
        asyncio.run(by_asyncpg())


def test_tls_to_the_client_alone(tls_proxy):
    async def inject():
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        writer.write(messages.startup(SSL_REQUEST) + b"smuggled")
        assert b"unencrypted data" in await reader.read()
        writer.close()

    with tls_proxy("proxy", "sslmode=disable") as proxy:
        with proxy.connect("postgres", sslmode="require") as connection:
            assert not one(connection, UPSTREAM_TLS)
        asyncio.run(inject())


def test_jdbc_logs_in_over_tls(tls_proxy):
    with tls_proxy("proxy", tls_require="on") as proxy:
        assert "|42" in CLIENTS["jdbc"].fetch(proxy, "postgres", "prepared", "ASK 'echo SELECT 42'")


def test_the_servers_certificate_is_checked(nl2sql, secure, postgres, keys):
    by_name = secure.url("postgres").replace("127.0.0.1", "localhost")
    for url, words in [
        (
            f"{secure.url('postgres')}?sslmode=verify-ca&sslrootcert={keys}/proxy.crt",
            "verify failed",
        ),
        (f"{by_name}?sslmode=verify-full&sslrootcert={keys}/server.crt", "mismatch"),
        (f"{postgres.url('postgres')}?sslmode=require", "Check sslmode"),
    ]:
        assert words in nl2sql("serve", url).stderr


def test_the_relay_does_not_fall_back_to_plain_text(tls_proxy, secure):
    with tls_proxy(None) as proxy:
        try:
            secure.run("postgres", "ALTER SYSTEM SET ssl = off")
            secure.run("postgres", "SELECT pg_reload_conf()")
            eventually(lambda: secure.run("postgres", UPSTREAM_TLS) == [(False,)])
            with pytest.raises(psycopg.OperationalError, match="cannot reach its database"):
                proxy.connect("postgres")
        finally:
            secure.run("postgres", "ALTER SYSTEM SET ssl = on")
            secure.run("postgres", "SELECT pg_reload_conf()")
            eventually(lambda: secure.run("postgres", UPSTREAM_TLS) == [(True,)])


@pytest.mark.parametrize(
    ("peer", "challenge", "allowed", "admitted"),
    [
        ("192.0.2.7", False, False, False),
        ("192.0.2.7", True, False, True),
        ("192.0.2.7", False, True, True),
        ("127.0.0.1", False, False, True),
    ],
)
def test_the_servers_trust_is_not_passed_to_other_machines(peer, challenge, allowed, admitted):
    """With stand-in transports, since a test has no second machine to come from."""
    client, server = Handshake(), Handshake()
    for side in (client, server):
        side.transport = SimpleNamespace(
            get_extra_info={"peername": (peer, 1)}.get, is_closing=lambda: True
        )
    codes = [3, 0] if challenge else [0]
    server.data_received(b"".join(messages.message(b"R", code.to_bytes(4)) for code in codes))
    server.data_received(messages.ready(b"I"))
    try:
        outcome = asyncio.run(Login(client, server, allowed, None).complete())
    except LoginRefused:
        outcome = None
    assert bool(outcome) == admitted


def test_no_secret_in_logs_errors_or_child_arguments(start_proxy, database, nl2sql, postgres):
    dead = "127.0.0.1:9"
    settings = {"model_url": f"http://me:hunter2@{dead}/v1?key=hunter2", "model_api_key": "hunter2"}
    with start_proxy(**settings) as proxy, proxy.connect(database) as connection:
        with fails_with("NL002") as caught:
            connection.execute("ASK a confidential question")
        children = psutil.Process(proxy.process.pid).children(recursive=True)
        shown = [proxy.log, str(caught.value), *(str(child.cmdline()) for child in children)]
    doctor = nl2sql("doctor", store_url=f"postgresql://me:hunter2@{dead}/d", **settings)
    shown += [doctor.stdout, doctor.stderr, nl2sql("demo", postgres.url(database)).stderr]
    assert not any(word in str(shown) for word in ("hunter2", PASSWORD, "confidential"))
