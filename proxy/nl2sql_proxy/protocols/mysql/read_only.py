"""The second layer: runs SQL on the client's session read-only, time-limited and rolled back.

The session itself is made read-only, since START TRANSACTION would release the client's table
locks, and would let DDL through. In an open transaction nothing can make it so.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from nl2sql_catalog.databases.mysql.connect import LONGEST_CONCATENATION, time_limit
from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.databases.lexer import TokenRules
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.options import LimitOptions
from nl2sql_proxy.protocols.mysql.backend import Backend
from nl2sql_proxy.protocols.mysql.packets import IN_TRANSACTION

_CODECS = {
    **dict.fromkeys(["utf8", "utf8mb3", "utf8mb4", "binary", ""], "utf-8"),
    **{name: name for name in ("ascii", "cp1250", "cp1251", "cp1256", "cp1257", "cp866")},
    **{name: name for name in ("big5", "gbk", "gb2312", "gb18030", "cp932")},
    "latin1": "cp1252",
    "latin2": "iso8859-2",
    "latin5": "iso8859-9",
    "latin7": "iso8859-13",
    "greek": "iso8859-7",
    "hebrew": "iso8859-8",
    "koi8r": "koi8-r",
    "koi8u": "koi8-u",
    "sjis": "cp932",
    "ujis": "euc_jp",
    "eucjpms": "euc_jp",
    "euckr": "cp949",
}
_SAVEPOINT = b"SAVEPOINT nl2sql_read_only"


@dataclass(frozen=True)
class Variables:
    """The session variables that decide how a client's SQL is read and run."""

    token_rules: TokenRules
    codec: str
    """The codec of the client's SQL."""
    in_transaction: bool
    overridden: dict[str, float]
    """The client's own values of what we set."""
    wants_notes: bool


class ReadOnly:
    """The wrapper that makes runs on a client's MySQL session read-only and time-limited."""

    variables: Variables

    def __init__(
        self, backend: Backend, limits: LimitOptions, *, is_mariadb: bool, has_policy: bool
    ) -> None:
        self._backend = backend
        self._has_policy = has_policy
        self.is_mariadb = is_mariadb
        self.seconds = limits.statement_timeout
        name, value = time_limit(is_mariadb, limits.statement_timeout)
        self._ceilings = {name: value, "lock_wait_timeout": max(1, round(limits.lock_timeout))}
        self._floors = {
            "tx_read_only" if is_mariadb else "transaction_read_only": 1,
            "group_concat_max_len": LONGEST_CONCATENATION,
        }

    async def look(self) -> Variables:
        """Reads the session's variables as they are right now.

        Under a policy it also clears the server's warnings, which can quote withheld rows.
        """
        texts = ["sql_mode", "character_set_client", "character_set_results"]
        names = [*self._ceilings, *self._floors]
        values = [f"@@{name}" for name in texts]
        values += [f"@@{name} + 0" for name in ["sql_notes", *names]]
        cells = ", ".join(f"CAST({value} AS BINARY)" for value in values)
        # MariaDB keeps its warnings until a statement reads a table.
        source = " FROM (SELECT 1) AS one" if self._has_policy else ""
        (row,) = await self._backend.query(f"SELECT {cells}{source} LIMIT 1".encode())
        mode, client, results, notes, *numbers = ((value or b"").decode() for value in row)
        if client not in _CODECS or results not in _CODECS:
            raise NotSupported("this character set is not supported", hint="SET NAMES utf8mb4")
        self._backend.codec = _CODECS[results]
        own = [float(number) if "." in number else int(number) for number in numbers]
        self.variables = Variables(
            mysql_token_rules(mode),
            _CODECS[client],
            bool(self._backend.status & IN_TRANSACTION),
            dict(zip(names, own, strict=True)),
            wants_notes=notes != "0",
        )
        return self.variables

    @asynccontextmanager
    async def restricted(self) -> AsyncIterator[None]:
        """Tightens the session's limits, and never loosens them. No transaction is begun."""
        theirs = self.variables.overridden
        ours = {name: min(theirs[name] or most, most) for name, most in self._ceilings.items()}
        ours |= {name: max(theirs[name], least) for name, least in self._floors.items()}
        try:
            await self._backend.query(_set(ours))
            yield
        except Nl2sqlError:
            await self._backend.insist(_set(theirs))
            raise
        await self._backend.insist(_set(theirs))

    @asynccontextmanager
    async def rolled_back(self) -> AsyncIterator[None]:
        if self.variables.in_transaction:
            await self._backend.query(_SAVEPOINT)
        try:
            yield
        except Nl2sqlError:
            with suppress(Nl2sqlError):  # An error tells nothing of the transaction's state.
                await self._backend.query(b"DO 0")
            await self._roll_back()
            raise
        await self._roll_back()

    async def _roll_back(self) -> None:
        if not self._backend.status & IN_TRANSACTION:
            return
        if self.variables.in_transaction:
            await self._backend.insist(b"ROLLBACK TO " + _SAVEPOINT)
            await self._backend.insist(b"RELEASE " + _SAVEPOINT)
        else:
            await self._backend.insist(b"ROLLBACK AND NO CHAIN NO RELEASE")


def _set(values: dict[str, float]) -> bytes:
    return ("SET SESSION " + ", ".join(f"{name}={v}" for name, v in values.items())).encode()
