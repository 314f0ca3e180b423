"""The work behind both kinds of connection. All of it runs on one event loop of our own."""

import secrets
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import date, time
from decimal import Decimal
from numbers import Number
from pathlib import Path
from uuid import UUID

import numpy

from nl2sql._answer import Answer
from nl2sql_catalog.errors import BadInput
from nl2sql_engine import caller as internal
from nl2sql_engine.parameters import Value
from nl2sql_proxy.api.runner import Runner
from nl2sql_proxy.assembly import assemble, download_model
from nl2sql_proxy.config.policy_settings import check_expressions
from nl2sql_proxy.config.settings import load_settings
from nl2sql_proxy.databases.base import database_at


class Session:
    """An engine in this process, which acts as the login in the URL."""

    def __init__(self, url: str, config: Path | None) -> None:
        self._url = url
        self._config = config
        self._name = f"python {secrets.token_hex(8)}"
        self._stack = AsyncExitStack()

    async def open(self) -> None:
        self._settings, self._database = load_settings(self._config), database_at(self._url)
        check_expressions(self._settings.policy, self._database.dialect_name)
        async with self._database.caller(self._settings):  # A wrong URL should fail now.
            await download_model(self._settings.model)
        assembling = assemble(self._database, self._settings)
        self._engine = await self._stack.enter_async_context(assembling)

    async def close(self) -> None:
        await self._stack.aclose()

    async def ask(self, question: str, values: Sequence[object], follows: Answer | None) -> Answer:
        async with self._runner() as runner:
            found = await self._answer(runner, question, values, follows, internal.Use.ALONE)
            runnable = await runner.runnable(found)
            with runnable.audited():
                async with runner.in_time():
                    columns = await runner.caller.columns(runnable.sql)
                    rows = await runner.caller.fetch(runnable.label + runnable.sql)
                runnable.tally.count(len(rows))
        told = found.explanation
        has_slots = "template" not in told  # Otherwise its values stand in its words.
        return Answer(
            question=told.get("question", question),
            values=tuple(found.template.values.values()) if has_slots and found.template else (),
            sql=found.sql,
            columns=columns,
            rows=[tuple(row) for row in rows],
            warnings=list(found.warnings),
            notices=found.remarks,
            meaning=told.get("meaning", ""),
            confidence=float(told["confidence"]) if "confidence" in told else None,
            verified="verified" in told,
        )

    async def sql(self, question: str, values: Sequence[object], follows: Answer | None) -> str:
        async with self._runner() as runner:
            return (await self._answer(runner, question, values, follows, internal.Use.TEXT)).sql

    async def teach(self, question: str, sql: str) -> str:
        async with self._runner() as runner:
            return await self._engine.teacher.teach(_text(question), _text(sql), runner.caller)

    async def forget(self, question: str) -> str:
        async with self._runner() as runner:
            return await self._engine.teacher.forget(_text(question), runner.caller)

    async def flag(self, question: str, reason: str) -> str:
        async with self._runner() as runner:
            return await self._engine.teacher.flag(_text(question), _text(reason), runner.caller)

    async def _answer(
        self,
        runner: Runner,
        question: str,
        values: Sequence[object],
        follows: Answer | None,
        use: internal.Use,
    ) -> internal.Answer:
        if not isinstance(follows, Answer | None):
            raise BadInput("follows must be an Answer", hint="Pass what ask() has returned.")
        earlier = follows.question if follows else None
        arguments = list(map(_argument, [*(follows.values if follows else ()), *values]))
        return await self._engine.answer(
            _text(question), runner.caller, earlier, use=use, arguments=arguments
        )

    @asynccontextmanager
    async def _runner(self) -> AsyncIterator[Runner]:
        """Connects anew for each call, so that calls may overlap, and a notebook may lie idle."""
        async with self._database.caller(self._settings) as caller:
            caller.connection, caller.origin = self._name, internal.Origin(application="python")
            yield Runner(self._engine, self._settings, caller)


def _text(given: object) -> str:
    if not isinstance(given, str):
        raise BadInput(f"a text was expected, not {type(given).__name__}", hint="Pass a str.")
    return given


def _argument(value: object) -> Value:
    # Going through a data frame would give the names of its columns.
    is_other = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) != 1
    if isinstance(value, Iterable) and not is_other:
        return tuple(map(_scalar, value))
    return _scalar(value)


def _scalar(value: object) -> str | None:
    is_missing = type(value).__name__ in ("NoneType", "NAType", "NaTType")
    if is_missing or (isinstance(value, Number | numpy.datetime64) and value != value):
        return None  # As pandas and numpy mark what is missing.
    if isinstance(value, bool | numpy.bool_):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # A missing value makes floats of a column of whole numbers.
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, str | Number | date | time | UUID | numpy.datetime64):
        return str(value)
    raise BadInput(
        f"a value cannot be of type {type(value).__name__}",
        hint="Pass a text, a number, a date, a boolean, None, or a list of those.",
    )
