"""An SQLite file, opened so that no SQL can change it or reach another."""

import math
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import aiosqlite

from nl2sql_catalog.databases.withheld import value_withheld
from nl2sql_catalog.errors import (
    Cancelled,
    CannotConnect,
    Nl2sqlError,
    NotReadOnly,
    OverLimit,
    QueryError,
    revive,
)

SCHEMA = "main"
LONGEST_VALUE_BYTES = 256 * 1024 * 1024
ROWS_AT_ONCE = 200
_STEPS_BETWEEN_CHECKS = 20_000
_READS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_DESCRIBING_PRAGMAS = re.compile(
    "table_(x?info|list)|index_(x?info|list)|foreign_key_list|(function|collation)_list"
).fullmatch
_READABLE_PRAGMAS = re.compile("(data|schema|user)_version|encoding|page_size").fullmatch
_SQLSTATES = {"no such table": "42P01", "no such column": "42703", "no such function": "42883"}
_WRITES = re.compile("not authorized|authorization denied|readonly database|may not be modified")

Row = Sequence[Any]


def authorise(action: int, first: str | None, second: str | None, *_: object) -> int:
    """Tells SQLite whether a statement may take an action. Only reading is allowed."""
    name = (first or "").lower()
    if action == sqlite3.SQLITE_UPDATE and name == "sqlite_master":
        return sqlite3.SQLITE_IGNORE  # A virtual table asks for this when it is first used.
    is_safe_call = action == sqlite3.SQLITE_FUNCTION and second not in _UNSAFE_FUNCTIONS
    describes = action == sqlite3.SQLITE_PRAGMA and (
        _DESCRIBING_PRAGMAS(name) or (second is None and _READABLE_PRAGMAS(name))
    )
    # R-trees prepare their writes when first read. query_only keeps those from running.
    prepares = action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_DELETE) and name.endswith(
        ("_node", "_rowid", "_parent")
    )
    allowed = action in _READS or is_safe_call or describes or prepares
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


class Confined(sqlite3.Connection):
    """An SQLite connection that can only read, and cannot attach another file."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.text_factory = lambda stored: stored.decode(errors="replace")
        self.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        self.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE_BYTES)
        self.confine()

    def confine(self) -> None:
        self.execute("PRAGMA query_only = 1")
        self.set_authorizer(authorise)


class SqliteFile:
    """One connection to an SQLite file. It reopens the path if the file is replaced."""

    def __init__(
        self, path: Path, lock_seconds: float, factory: type[sqlite3.Connection] = Confined
    ) -> None:
        self.path = path
        self._lock_seconds = lock_seconds
        self._factory = factory
        self._connection: aiosqlite.Connection | None = None
        self.inode = 0
        self.withholds_values = False
        """True if errors may not quote a stored value."""
        self._deadline = math.inf

    async def fetch(self, sql: str, seconds: float) -> list[Row]:
        async with self.execute(sql, (), seconds) as cursor:
            return list(await cursor.fetchall())

    async def columns(self, sql: str, seconds: float, parameters: Row = ()) -> list[str]:
        """Returns a query's column names without running it."""
        async with self.execute(f"SELECT * FROM ({sql}\n) LIMIT 0", parameters, seconds) as cursor:
            return original_names([column[0] for column in cursor.description])

    @asynccontextmanager
    async def execute(
        self, sql: str, parameters: Row, seconds: float
    ) -> AsyncIterator[aiosqlite.Cursor]:
        self._deadline = time.monotonic() + seconds
        try:
            async with (await self._open()).execute(sql, parameters) as cursor:
                yield cursor
        except (sqlite3.Error, UnicodeError) as error:
            failure = self._failure(error)
            if self.withholds_values and isinstance(failure, QueryError):
                failure = await self._mistake_in(sql, parameters) or value_withheld("22000")
            raise failure from None

    async def _mistake_in(self, sql: str, parameters: Row) -> Nl2sqlError | None:
        """Returns the error that SQL gives before it reads any row."""
        explained = sql if sql.startswith("EXPLAIN") else f"EXPLAIN {sql}"
        try:
            async with (await self._open()).execute(explained, parameters):
                return None
        except (sqlite3.Error, UnicodeError) as error:
            return self._failure(error)

    def interrupt(self) -> None:
        self._deadline = -math.inf

    async def aclose(self) -> None:
        self.interrupt()
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _open(self) -> aiosqlite.Connection:
        try:
            inode = self.path.stat().st_ino
        except OSError as error:
            raise self._cannot_open(error.strerror or "") from None
        if self._connection and inode != self.inode:
            await self._connection.close()
            self._connection = None
        if self._connection is None:
            if not (self.path.is_file() and self.path.stat().st_size):
                raise self._cannot_open("it is empty, or not a file")
            self._connection = await aiosqlite.connect(
                f"{self.path.as_uri()}?mode=ro",
                uri=True,
                timeout=self._lock_seconds,
                isolation_level=None,
                factory=self._factory,
            )
            self.inode = inode
            await self._connection.set_progress_handler(
                lambda: time.monotonic() > self._deadline, _STEPS_BETWEEN_CHECKS
            )
        return self._connection

    def _cannot_open(self, reason: str, hint: str = "Check the path.") -> CannotConnect:
        return CannotConnect(f"cannot open {self.path}: {reason}", hint=hint)

    def _failure(self, error: Exception) -> Nl2sqlError:
        message = str(error)
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return Nl2sqlError(
                    f"{self.path.name} is locked by another program",
                    hint="Try again. In WAL mode, a writer does not keep readers out.",
                    sqlstate="55P03",
                )
            case sqlite3.SQLITE_NOTADB:
                return self._cannot_open("it is not an SQLite database, or it is encrypted")
            case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CORRUPT:
                hint = "It must be whole and readable, and in WAL mode its folder writable."
                return self._cannot_open(message, hint)
            case sqlite3.SQLITE_INTERRUPT if self._deadline == -math.inf:
                return Cancelled("canceling statement due to user request")
            case sqlite3.SQLITE_INTERRUPT:
                hint = "See [limits] statement_timeout."
                return Cancelled("canceling statement due to statement timeout", hint=hint)
            case sqlite3.SQLITE_TOOBIG | sqlite3.SQLITE_FULL:
                return OverLimit(message, hint=f"A value may have {LONGEST_VALUE_BYTES} bytes.")
        if _WRITES.search(message):
            return NotReadOnly(
                "an SQLite file is served read-only, and this statement is not a plain read",
                hint="Change the file with another program; nl2sql sees the change at once.",
            )
        sqlstate = _SQLSTATES.get(message.partition(":")[0])
        return revive(sqlstate, message) if sqlstate else QueryError(message)


def original_names(names: Sequence[str]) -> list[str]:
    """Undoes SQLite's renaming of a subquery's repeated columns, as in `id:1`."""
    seen = {name.lower() for name in names}
    stems = (re.sub(r":\d+$", "", name) for name in names)
    return [stem if stem.lower() in seen else name for stem, name in zip(stems, names, strict=True)]
