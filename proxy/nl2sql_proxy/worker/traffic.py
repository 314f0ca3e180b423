"""Learns from the samples of traffic that the relay sends."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.engine import Engine
from nl2sql_engine.learning.learner import Learner
from nl2sql_engine.learning.shapes import Shapes
from nl2sql_proxy.link.messages import Traffic
from nl2sql_proxy.logs import describe
from nl2sql_proxy.query_logs.files import TOKEN_RULES
from nl2sql_proxy.query_logs.logged import statements_in

log = logging.getLogger(__name__)

BATCHES_WAITING = 4
MOST_DATABASES = 20
RENEWAL_SECONDS = 3600
"""After this time each shape counts as new again, which keeps its observations from fading."""


class TrafficLearner:
    """The background task that studies batches of statements. It drops any that it is late for."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._batches: asyncio.Queue[Traffic] = asyncio.Queue(BATCHES_WAITING)
        self._databases: dict[str, tuple[Learner, Shapes]] = {}
        self._warned: set[str] = set()

    def offer(self, batch: Traffic) -> None:
        with suppress(asyncio.QueueFull):
            self._batches.put_nowait(batch)

    async def run(self) -> None:
        renewed = time.monotonic()
        while True:
            batch = await self._batches.get()
            if time.monotonic() - renewed > RENEWAL_SECONDS:
                self._databases, self._warned, renewed = {}, set(), time.monotonic()
            for database in await asyncio.to_thread(self._take, batch.statements):
                learner, shapes = self._databases[database]
                try:
                    await learner.learn(shapes)
                except Nl2sqlError as error:
                    if database not in self._warned:
                        log.warning("cannot learn from traffic: %s", describe(error))
                    self._warned.add(database)

    def _take(self, statements: Sequence[tuple[str, str, bytes]]) -> set[str]:
        """Adds statements to the shapes of their databases, and returns the names of those."""
        dialect, touched = self._engine.dialect.sqlglot, set()
        for database, login, text in statements:
            if (
                database
                and database not in self._databases
                and len(self._databases) < MOST_DATABASES
            ):
                self._databases[database] = self._engine.learner(database), Shapes(dialect)
            if database in self._databases:
                touched.add(database)
                for sql in statements_in(text.decode(errors="replace"), TOKEN_RULES[dialect]):
                    self._databases[database][1].add(sql, login)
        return touched
