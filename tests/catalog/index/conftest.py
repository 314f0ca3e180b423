import asyncio
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

from nl2sql_catalog.databases.sqlite.source import SqliteSource
from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.store.index import Snapshot


@pytest.fixture
def catalog_of(tmp_path):
    """Indexes a new SQLite file, which a script fills."""

    async def read(script):
        with closing(sqlite3.connect(tmp_path / "file.db")) as connection:
            connection.executescript(script)
        async with SqliteSource(tmp_path / "file.db").open("") as reader:
            tables = {t.name: await reader.sample(t, 2000) for t in await reader.tables()}
        return Catalog(Snapshot(tables, "", datetime.now(UTC)))

    return lambda script: asyncio.run(read(script))
