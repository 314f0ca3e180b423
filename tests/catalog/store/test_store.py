import asyncio
import os
import signal

import psutil
import pytest

from nl2sql_catalog.embedded.server import EmbeddedServer
from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.options import StoreOptions
from nl2sql_catalog.store.migrate import migrations
from nl2sql_catalog.store.store import Store
from tests.support.servers import eventually


def postmaster(server):
    return psutil.Process(int((server.data / "postmaster.pid").read_text().split()[0]))


def test_the_last_user_out_stops_the_embedded_server(tmp_path):
    home = tmp_path / ("long and private " * 8)
    home.mkdir(mode=0o700)
    first, second = EmbeddedServer(home / "store"), EmbeddedServer(home / "store")
    assert first.join() == second.join()
    process = postmaster(first)
    assert process.uids().effective != 0
    assert process.net_connections("tcp") == []
    first.leave()
    assert process.status() != psutil.STATUS_ZOMBIE
    second.leave()
    assert not (first.data / "postmaster.pid").exists()
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_killed_embedded_server_starts_again(tmp_path):
    server = EmbeddedServer(tmp_path)
    server.join()
    killed = postmaster(server)
    children = killed.children()
    os.kill(killed.pid, signal.SIGKILL)
    eventually(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    server.join()
    assert postmaster(server).pid != killed.pid
    server.leave()


def test_a_shared_store_is_migrated_once_and_a_newer_one_refused(postgres, database, tmp_path):
    async def version():
        store = Store(StoreOptions(url=postgres.url(database)), tmp_path)
        try:
            async with store.connection() as connection:
                return await connection.fetchval("SELECT max(version) FROM nl2sql.migrations")
        finally:
            await store.close()

    async def at_once():
        return await asyncio.gather(version(), version(), version())

    assert asyncio.run(at_once()) == [len(migrations())] * 3
    postgres.run(database, "INSERT INTO nl2sql.migrations VALUES (999)")
    with pytest.raises(Unavailable, match="version 999"):
        asyncio.run(version())
