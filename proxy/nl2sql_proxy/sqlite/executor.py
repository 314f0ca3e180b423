"""Runs one client's queries: on the file, or if they are about the catalog, on its mirror."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.sqlite.file import ROWS_AT_ONCE, SqliteFile
from nl2sql_catalog.sqlite.source import columns_query
from nl2sql_engine.caller import Answer, Rows
from nl2sql_engine.sqlite.flavour import SQLITE
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.framing import Frame
from nl2sql_proxy.postgres.messages import NO_PARAMETERS, PORTAL, STATEMENT, Bind
from nl2sql_proxy.sqlite.direct_caller import SqliteCaller
from nl2sql_proxy.sqlite.inference import Guess, infer
from nl2sql_proxy.sqlite.kinds import TEXT, Kind
from nl2sql_proxy.sqlite.mirror import CatalogResult, check_catalog_query
from nl2sql_proxy.sqlite.parameters import Value, read_parameter
from nl2sql_proxy.sqlite.result import Result, Spool, describe, is_binary
from nl2sql_proxy.sqlite.translation import Translated, is_about_catalog, tokens_of, translate
from nl2sql_proxy.sqlite.variables import Variables
from nl2sql_proxy.statements.portable_fill import Filler
from nl2sql_proxy.statements.statement import Hole, Statement, notices_of
from nl2sql_proxy.wire.asker import Asker, Client
from nl2sql_proxy.wire.encodings import encode_sql
from nl2sql_proxy.wire.result_cache import NO_SHELF, Deliver, Shelf

if TYPE_CHECKING:
    from nl2sql_proxy.sqlite.server import SqliteProxy

FILL = Filler(SQLITE, SQLITE.literal, keeps_parameters=False)
NO_VALUES = Bind(b"", b"", NO_PARAMETERS, ())
_UNSPECIFIED = (0, 705)
_TABLE_NAMES = "SELECT name FROM main.sqlite_master WHERE type IN ('table', 'view')"


@dataclass
class Prepared:
    statement: Statement
    types: Sequence[int] = ()
    promised: Sequence[Kind] | None = None
    """The types of its columns, if the client was told of them before a run."""


class SqliteAsker(Asker):
    guard_only = False

    def __init__(
        self,
        proxy: SqliteProxy,
        who: Client,
        caller: SqliteCaller,
        variables: Variables,
        notify: Callable[[str], None],
    ) -> None:
        super().__init__(proxy.engine, who)
        self._notify = notify
        self._caller = caller
        self._variables = variables
        self.columns, self.glance = caller.columns, caller.glance

    @property
    def strategy(self) -> str:
        return self._variables.strategy

    async def run(self, *queries: str) -> Sequence[Rows]:
        return await self._caller.run(*queries)

    def notify(self, text: str) -> None:
        self._notify(text)


class Executor:
    def __init__(
        self, proxy: SqliteProxy, who: Client, variables: Variables, notify: Callable[[str], None]
    ) -> None:
        self._limits = proxy.settings.limits
        self.file = SqliteFile(proxy.path, self._limits.lock_timeout)
        self._caller = SqliteCaller(
            who.database, who.login, self.file, self._limits.statement_timeout
        )
        self.asker = SqliteAsker(proxy, who, self._caller, variables, notify)
        self._proxy = proxy
        self._has_policy = bool(who.policy)
        self._variables = variables

    async def describe(self, prepared: Prepared) -> bytes:
        """Its ParameterDescription and RowDescription."""
        statement = prepared.statement
        if self._is_for_mirror(statement):
            frames = await self._ask_mirror(prepared, messages.describe(STATEMENT, b""))
            return b"".join(frame.encode() for frame in frames if frame.tag in b"tTn")
        query, guess = await self._runnable(statement, await self.asker.shapes(statement))
        prepared.types = _parameter_types(prepared, query, guess)
        if query.parameters:
            names = await self.file.columns(query.sql, self._seconds, [None] * query.parameters)
            spool = Spool(names, guess.columns)
        else:  # Only its values tell for sure.
            spool = await self._spool(query.sql, [], guess.columns)
        spool.close()
        prepared.promised = spool.kinds
        description = describe(spool.names, spool.kinds, (), self._variables.codec)
        return messages.message(b"t", messages.type_list(prepared.types)) + description

    async def run(self, prepared: Prepared, bind: Bind = NO_VALUES) -> Result:
        statement = prepared.statement
        if self._is_for_mirror(statement):
            steps = messages.bind(b"", b"", bind.arguments) + messages.describe(PORTAL, b"")
            return CatalogResult(await self._ask_mirror(prepared, steps + messages.execute(b"")))
        return await self.run_on_file(prepared, bind)

    async def run_on_file(
        self, prepared: Prepared, bind: Bind, unwrap: Callable[[str], str] = str
    ) -> Spool:
        """`unwrap` takes the query out of the statement, once its questions are answered."""
        statement, codec = prepared.statement, self._variables.codec
        answers = await self.asker.answers(statement, bind.values, codec)
        for text in notices_of(answers):
            self.asker.notify(text)
        audit_ids = [answer.audit_id for answer in answers.values()]
        with self.asker.reporting_failure(audit_ids):
            query, guess = await self._runnable(statement, answers, unwrap)
            if len(bind.values) < query.parameters:
                raise QueryError(f"there is no parameter ${query.parameters}", sqlstate="42P02")
            types = _parameter_types(prepared, query, guess)
            values = [
                read_parameter(value, types[place], codec, binary=is_binary(bind.formats, place))
                for place, value in enumerate(bind.values[: query.parameters])
            ]
            shelf = self.asker.shelf(statement, answers, query.sql)
            spool = await self._spool(query.sql, values, prepared.promised or guess.columns, shelf)
            if prepared.promised is not None:
                spool.keep_to(prepared.promised)
        self.asker.report_run(audit_ids, None)
        return spool

    @property
    def _seconds(self) -> float:
        return self._variables.time_limit(self._limits.statement_timeout)

    def _is_for_mirror(self, statement: Statement) -> bool:
        if statement.holes:
            return False
        tokens = tokens_of(statement.filled({}, FILL))
        return bool(tokens) and (tokens[0].key == "show" or is_about_catalog(tokens))

    async def _ask_mirror(self, prepared: Prepared, steps: bytes) -> list[Frame]:
        sql, variables = prepared.statement.filled({}, FILL), self._variables
        if tokens_of(sql)[0].key != "show":
            check_catalog_query(sql)
        request = messages.parse(b"", encode_sql(sql, variables.codec), prepared.types) + steps
        settings = self._proxy.settings
        return await self._proxy.mirror.exchange(
            request, self._caller, settings, variables.encoding
        )

    async def _runnable(
        self,
        statement: Statement,
        answers: Mapping[Hole, Answer],
        unwrap: Callable[[str], str] = str,
    ) -> tuple[Translated, Guess]:
        query = translate(unwrap(statement.filled(answers, FILL)))
        if self._has_policy:
            query = Translated(
                (await self.asker.screen(query.sql)).sql, query.parameters, query.casts
            )
        words = {token.name.lower() for token in tokens_of(query.sql)}
        tables = []
        for (name,) in await self.file.fetch(_TABLE_NAMES, self._seconds):
            if name.lower() in words:
                with suppress(QueryError):
                    columns = await self.file.fetch(columns_query(name), self._seconds)
                    tables.append((name, tuple(column[:2] for column in columns)))
        return query, infer(query.sql, tuple(tables), tuple(query.casts.items()))

    async def _spool(
        self, sql: str, values: list[Value], kinds: Sequence[Kind | None], shelf: Shelf = NO_SHELF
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
            await shelf.serve(read, keep, self.asker.notify)
        except BaseException:
            for spool in spools:
                spool.close()
            raise
        return spools[0]


def _parameter_types(prepared: Prepared, query: Translated, guess: Guess) -> list[int]:
    count = max(query.parameters, len(prepared.types), *prepared.statement.parameters)
    declared = [*prepared.types, *[0] * count]
    return [
        (query.casts.get(n) or guess.parameters.get(n, TEXT)).oid if oid in _UNSPECIFIED else oid
        for n, oid in enumerate(declared[:count], 1)
    ]
