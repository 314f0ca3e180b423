"""Runs one client's queries: on the file, or if they are about the catalog, on its mirror."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nl2sql_catalog.databases.sqlite.file import ROWS_AT_ONCE, SqliteFile
from nl2sql_catalog.databases.sqlite.source import columns_query
from nl2sql_catalog.errors import QueryError
from nl2sql_engine.databases.sqlite.rules import SQLITE
from nl2sql_proxy.databases.sqlite import SqliteCaller
from nl2sql_proxy.link.client import ClientInfo
from nl2sql_proxy.link.result_cache import NOT_CACHED, CacheSlot, Deliver
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.bind_values import UNSPECIFIED, read_bound, with_inferred
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import NO_PARAMETERS, PORTAL, STATEMENT, Bind
from nl2sql_proxy.protocols.sqlite.engine_client import SqliteEngineClient
from nl2sql_proxy.protocols.sqlite.inference import Guess, infer
from nl2sql_proxy.protocols.sqlite.mirror import CatalogResult, Mirror, check_catalog_query
from nl2sql_proxy.protocols.sqlite.parameters import Value, read_parameter
from nl2sql_proxy.protocols.sqlite.pg_types import TEXT, PgType
from nl2sql_proxy.protocols.sqlite.result import Result, Spool, describe, is_binary
from nl2sql_proxy.protocols.sqlite.translation import (
    Translated,
    is_about_catalog,
    tokens_of,
    translate,
)
from nl2sql_proxy.protocols.sqlite.variables import Variables
from nl2sql_proxy.statements.answering import Answering
from nl2sql_proxy.statements.mysql_sqlite_substitution import MysqlSqliteSubstitution
from nl2sql_proxy.statements.statement import Statement

_SUBSTITUTE = MysqlSqliteSubstitution(SQLITE, SQLITE.literal, keeps_parameters=False)
NO_VALUES = Bind(b"", b"", NO_PARAMETERS, ())
_TABLE_NAMES = "SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view')"


@dataclass
class Prepared:
    """A statement that a client has prepared, with the types of its parameters."""

    statement: Statement
    types: Sequence[int] = ()
    promised: Sequence[PgType] | None = None
    """The types of its columns, if the client was told of them before a run."""


class _Translator:
    """A translation of one statement into SQLite's dialect, which notes its parameters."""

    def __init__(self, unwrap: Callable[[str], str] = str) -> None:
        self._unwrap = unwrap

    def __call__(self, sql: str) -> str:
        self._translated = translate(self._unwrap(sql))
        return self._translated.sql

    def with_sql(self, guarded_sql: str) -> Translated:
        return Translated(guarded_sql, self._translated.parameters, self._translated.casts)


class Executor:
    """The runner of one client's statements on the SQLite file or on its mirror."""

    def __init__(
        self,
        proxy: Proxy,
        path: Path,
        mirror: Mirror,
        client: ClientInfo,
        variables: Variables,
        notify: Callable[[str], None],
    ) -> None:
        self._limits = proxy.settings.limits
        self.file = SqliteFile(path, self._limits.lock_timeout)
        self.file.withholds_values = client.withholds_values
        self._caller = SqliteCaller(
            client.database, client.login, self.file, self._limits.statement_timeout
        )
        self.engine = SqliteEngineClient(proxy.engine, client, self._caller, variables, notify)
        # The file is open read-only, so only a policy calls for the guard.
        self._answering = Answering(self.engine, _SUBSTITUTE, is_guarded=bool(client.policy))
        self._proxy = proxy
        self._mirror = mirror
        self._variables = variables

    async def describe(self, prepared: Prepared) -> bytes:
        """Returns a statement's ParameterDescription and RowDescription."""
        statement = prepared.statement
        if self._is_for_mirror(statement):
            frames = await self._ask_mirror(prepared, messages.describe(STATEMENT, b""))
            return b"".join(
                frame.encode()
                for frame in frames
                if frame.tag in (tags.PARAMETER_DESCRIPTION, tags.ROW_DESCRIPTION, tags.NO_DATA)
            )
        translator = _Translator()
        described = await self._answering.describe(statement, translator)
        query = translator.with_sql(described.sql)
        # To learn of any other array type, asyncpg sends catalog queries that the mirror refuses.
        parameters = {
            number: replace(each, kind="text") if each.is_list else each
            for number, each in described.parameters.items()
        }
        prepared.types = with_inferred(prepared.types, parameters)
        guess = await self._guess_types(query)
        prepared.types = _parameter_types(prepared, query, guess)
        if query.parameters:
            names = await self.file.columns(query.sql, self._seconds, [None] * query.parameters)
            spool = Spool(names, guess.columns)
        else:  # Only its values tell for sure.
            spool = await self._spool(query.sql, [], guess.columns)
        spool.close()
        prepared.promised = spool.kinds
        description = describe(spool.names, spool.kinds, (), self._variables.codec)
        return (
            messages.message(tags.PARAMETER_DESCRIPTION, messages.type_list(prepared.types))
            + description
        )

    async def run(self, prepared: Prepared, bind: Bind = NO_VALUES) -> Result:
        statement = prepared.statement
        if self._is_for_mirror(statement):
            steps = messages.bind(b"", b"", bind.arguments) + messages.describe(PORTAL, b"")
            return CatalogResult(await self._ask_mirror(prepared, steps + messages.execute(b"")))
        return await self.run_on_file(prepared, bind)

    async def run_on_file(
        self, prepared: Prepared, bind: Bind, unwrap: Callable[[str], str] = str
    ) -> Spool:
        """Runs a statement. `unwrap` takes the query out of a COPY, once it is answered."""
        statement, codec = prepared.statement, self._variables.codec
        translator = _Translator(unwrap)
        bound = read_bound(bind, prepared.types, statement.parameters, codec)
        runnable = await self._answering.answer(
            statement, bound, codec, self.engine.notify, translator
        )
        with runnable.audited():
            query = translator.with_sql(runnable.sql)
            guess = await self._guess_types(query)
            if len(bind.values) < query.parameters:
                raise QueryError(f"there is no parameter ${query.parameters}", sqlstate="42P02")
            types = _parameter_types(prepared, query, guess)
            values = [
                None
                if isinstance(bound[place], tuple)  # A template has taken the list.
                else read_parameter(
                    value, types[place], codec, binary=is_binary(bind.formats, place)
                )
                for place, value in enumerate(bind.values[: query.parameters])
            ]
            slot = runnable.cache_slot()
            spool = await self._spool(query.sql, values, prepared.promised or guess.columns, slot)
            runnable.tally.count(spool.count)
            if prepared.promised is not None:
                spool.keep_to(prepared.promised)
        return spool

    @property
    def _seconds(self) -> float:
        return self._variables.time_limit(self._limits.statement_timeout)

    def _is_for_mirror(self, statement: Statement) -> bool:
        if statement.placeholders:
            return False
        tokens = tokens_of(statement.substituted({}, _SUBSTITUTE))
        return bool(tokens) and (tokens[0].key == "show" or is_about_catalog(tokens))

    async def _ask_mirror(self, prepared: Prepared, steps: bytes) -> list[Frame]:
        sql, variables = prepared.statement.substituted({}, _SUBSTITUTE), self._variables
        if tokens_of(sql)[0].key != "show":
            check_catalog_query(sql)
        request = messages.parse(b"", encode_sql(sql, variables.codec), prepared.types) + steps
        settings = self._proxy.settings
        return await self._mirror.exchange(request, self._caller, settings, variables.encoding)

    async def _guess_types(self, query: Translated) -> Guess:
        words = {token.name.lower() for token in tokens_of(query.sql)}
        tables = []
        for (name,) in await self.file.fetch(_TABLE_NAMES, self._seconds):
            if name.lower() in words:
                with suppress(QueryError):
                    columns = await self.file.fetch(columns_query(name), self._seconds)
                    tables.append((name, tuple(column[:2] for column in columns)))
        return infer(query.sql, tuple(tables), tuple(query.casts.items()))

    async def _spool(
        self,
        sql: str,
        values: list[Value],
        kinds: Sequence[PgType | None],
        slot: CacheSlot = NOT_CACHED,
    ) -> Spool:
        spools: list[Spool] = []

        async def read(deliver: Deliver) -> None:
            async with self.file.execute(sql, values, self._seconds) as cursor:
                deliver([column[0] for column in cursor.description or ()])
                while rows := await cursor.fetchmany(ROWS_AT_ONCE):
                    deliver(list(rows))

        def keep(names_or_rows: list[Any]) -> None:
            if spools:
                spools[0].add(names_or_rows)
            else:
                spools.append(Spool(names_or_rows, kinds))

        try:
            await slot.serve(read, keep, self.engine.notify)
        except BaseException:
            for spool in spools:
                spool.close()
            raise
        return spools[0]


def _parameter_types(prepared: Prepared, query: Translated, guess: Guess) -> list[int]:
    count = max(query.parameters, len(prepared.types), *prepared.statement.parameters)
    declared = [*prepared.types, *[0] * count]
    return [
        (query.casts.get(n) or guess.parameters.get(n, TEXT)).oid if oid in UNSPECIFIED else oid
        for n, oid in enumerate(declared[:count], 1)
    ]
