"""Learns from the samples of traffic that the relay sends."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from nl2sql_engine.databases.token_rules import TOKEN_RULES
from nl2sql_engine.engine import Engine
from nl2sql_engine.learning.learner import Learner
from nl2sql_engine.learning.shapes import Shapes
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.link.messages import Traffic
from nl2sql_proxy.logs import describe, for_user
from nl2sql_proxy.query_logs.logged import statements_in

log = logging.getLogger(__name__)

BATCHES_WAITING = 4
MOST_DATABASES = 20
RENEWAL_SECONDS = 3600
"""After this time each shape counts as new again, which keeps its observations from fading."""


class TrafficLearner:
    """The background task that studies batches of statements. It drops any that it is late for."""

    def __init__(self, engine: Engine, database: Database, settings: Settings) -> None:
        self._engine = engine
        self._database = database
        self._settings = settings
        self._batches: asyncio.Queue[Traffic] = asyncio.Queue(BATCHES_WAITING)
        self._begin_anew()

    def offer(self, batch: Traffic) -> None:
        with suppress(asyncio.QueueFull):
            self._batches.put_nowait(batch)

    async def run(self) -> None:
        while True:
            batch = await self._batches.get()
            if time.monotonic() - self._began > RENEWAL_SECONDS:
                self._begin_anew()
            for name in await asyncio.to_thread(self._take, batch.statements):
                try:
                    await self._learn(name)
                except Exception as error:  # Learning must never stop the answering.
                    if name not in self._warned:
                        cause = describe(for_user(error, "learning"))
                        log.warning("cannot learn from traffic: %s", cause)
                    self._warned.add(name)

    def _begin_anew(self) -> None:
        self._shapes: dict[str, Shapes] = {}
        self._learners: dict[str, Learner] = {}
        self._warned: set[str] = set()
        self._began = time.monotonic()

    def _take(self, statements: Sequence[tuple[str, str, bytes]]) -> set[str]:
        """Adds statements to the shapes of their databases, and returns the names of those."""
        dialect, touched = self._engine.dialect.sqlglot, set()
        for name, login, text in statements:
            if name in self._shapes or (name and len(self._shapes) < MOST_DATABASES):
                shapes = self._shapes.setdefault(name, Shapes(dialect))
                touched.add(name)
                with suppress(Exception):  # No text that a client sends may end this task.
                    for sql in statements_in(text.decode(errors="replace"), TOKEN_RULES[dialect]):
                        shapes.add(sql, login)
        return touched

    async def _learn(self, name: str) -> None:
        if name not in self._learners:
            async with self._database.with_database(name).caller(self._settings) as caller:
                self._learners[name] = await self._engine.learner(caller)
        await self._learners[name].learn(self._shapes[name])
