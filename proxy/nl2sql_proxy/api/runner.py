"""Runs an answer's SQL on a connection that we opened: for the shell, HTTP and MCP."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.errors import Cancelled, OverLimit
from nl2sql_engine.caller import Answer, GuardedStatement, RunOutcome
from nl2sql_engine.engine import Engine
from nl2sql_engine.parameters import as_value
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import DirectCaller, Row
from nl2sql_proxy.statements.answering import Runnable, Tally, make_runnable

Kind = Literal["number", "time", "boolean", "text"]

MOST_ROWS = 10_000
MOST_CHARACTERS = 16_000_000
_IS_TIME = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?)?").fullmatch


@dataclass(frozen=True)
class Column:
    """A column of a result, with the kind of its values."""

    name: str
    kind: Kind


@dataclass(frozen=True)
class Result:
    """The first rows of an answer."""

    columns: list[Column]
    rows: list[list[str | None]]
    """The values as text, so that no number loses a digit."""
    truncated: bool


def read_cell(as_json: str | None, column: str) -> tuple[str | None, Kind | None]:
    if as_json is None or as_json == "null":
        return None, None
    if as_json.startswith('"'):
        text = json.loads(as_json).encode(errors="replace").decode()
        is_no_month = len(text) == len("2031-07") and re.search("(?i)week|quarter|season", column)
        return text, "time" if _IS_TIME(text) and not is_no_month else "text"
    if as_json in ("true", "false"):
        return as_json, "boolean"
    return as_json, "number" if as_json[0] in "-0123456789" else "text"


@dataclass
class _InProcessEngine:
    """The `EngineAccess` of a caller that lives in the engine's own process."""

    engine: Engine
    caller: DirectCaller
    interrupted_sqlstate = Cancelled.sqlstate
    result_cache = None

    async def guard_statement(self, sql: str) -> GuardedStatement:
        return await self.engine.dialect.guard_statement(sql, self.caller)

    def record_run(self, audit_id: str, outcome: RunOutcome) -> None:
        self.engine.audit.ran(audit_id, outcome)


@dataclass(frozen=True)
class Runner:
    """The runner of answers' SQL on one connection of our own."""

    engine: Engine
    settings: Settings
    caller: DirectCaller

    async def answer(self, question: str, follows: str, arguments: Sequence[object]) -> Answer:
        values = list(map(as_value, arguments))
        return await self.engine.answer(question, self.caller, follows, arguments=values)

    async def runnable(self, answer: Answer) -> Runnable:
        """Returns an answer's SQL under the caller's policy."""
        return await make_runnable(
            _InProcessEngine(self.engine, self.caller),
            answer.sql,
            [answer.audit_id],
            needs_guard=self.settings.has_policy(self.caller),
        )

    @asynccontextmanager
    async def running(
        self, answer: Answer, *, as_json: bool
    ) -> AsyncIterator[tuple[Sequence[str], AsyncIterator[Row]]]:
        """Gives an answer's columns and rows, under the caller's policy, and audits the run."""
        caller, runnable = self.caller, await self.runnable(answer)
        with runnable.audited():
            columns = await caller.columns(runnable.sql)
            async with aclosing(
                caller.stream(runnable.sql, runnable.label, as_json=as_json)
            ) as rows:
                yield columns, _counted(rows, runnable.tally)

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        """Limits the time of a whole run. A server's own limit starts anew with each batch."""
        try:
            async with asyncio.timeout(self.settings.limits.statement_timeout + 1):
                yield
        except TimeoutError:
            raise Cancelled(
                "the query did not finish in time", hint="See [limits] statement_timeout."
            ) from None

    async def first_rows(self, answer: Answer, most: int) -> Result:
        """Fetches at most `most` rows. After a truncated result the connection is of no use."""
        self.caller.report("running the SQL")
        kept: list[list[str | None]] = []
        size, truncated = 0, False
        async with self.in_time(), self.running(answer, as_json=True) as (names, rows):
            kinds: list[set[Kind]] = [set() for _ in names]
            async for row in rows:
                size += sum(len(cell or "") for cell in row)
                if truncated := len(kept) == most or size > MOST_CHARACTERS:
                    break
                cells = list(map(read_cell, row, names))
                kept.append([text for text, _ in cells])
                for seen, (_, kind) in zip(kinds, cells, strict=True):
                    seen.update([kind] if kind else [])
            if truncated and not kept:
                raise OverLimit("the first row is too large to show", hint="Use an SQL client.")
        found: list[Kind] = [seen.pop() if len(seen) == 1 else "text" for seen in kinds]
        return Result(list(map(Column, names, found)), kept, truncated)


async def _counted(rows: AsyncIterator[Row], tally: Tally) -> AsyncIterator[Row]:
    tally.count(0)
    async for row in rows:
        tally.count(1)
        yield row
