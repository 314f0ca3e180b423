"""Brings a store's tables up to this release's version."""

from __future__ import annotations

from importlib.resources import files

import asyncpg

from nl2sql_catalog.errors import Unavailable

_LOCK = 0x6E6C3273716C  # "nl2sql"


def migrations() -> list[str]:
    """Returns the scripts in order. Version N is the result of the first N.

    A released script never changes.
    """
    scripts = sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name)
    return [script.read_text() for script in scripts if script.name.endswith(".sql")]


async def migrate(connection: asyncpg.Connection[asyncpg.Record]) -> None:
    scripts = migrations()
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
        if await connection.fetchval("SELECT to_regclass('nl2sql.migrations') IS NULL"):
            await connection.execute(
                """CREATE SCHEMA IF NOT EXISTS nl2sql;
                CREATE TABLE nl2sql.migrations (
                    version int PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"""
            )
        version = await connection.fetchval("SELECT max(version) FROM nl2sql.migrations") or 0
        if version > len(scripts):
            raise Unavailable(
                f"the store has version {version}, and this release knows only {len(scripts)}",
                hint="Upgrade nl2sql. The store was left untouched.",
            )
        for number, script in enumerate(scripts[version:], version + 1):
            await connection.execute(script)
            await connection.execute("INSERT INTO nl2sql.migrations VALUES ($1)", number)
