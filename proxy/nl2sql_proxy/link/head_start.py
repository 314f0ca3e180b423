"""Runs the queries with which the engine checks a repeated question, before it asks for them."""

from collections.abc import Awaitable, Callable, Sequence

from cachetools import LRUCache

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Rows

MOST_QUESTIONS = 50
Queries = tuple[str, ...]


class HeadStart:
    """One connection's guess at the engine's first queries. A wrong guess costs only its time."""

    def __init__(self) -> None:
        self._last: LRUCache[str, tuple[Queries, bool]] = LRUCache(MOST_QUESTIONS)
        """A question's first queries, and whether they were the same the time before."""
        self._question: str | None = None
        self._ready: dict[Queries, Sequence[Rows] | Nl2sqlError] = {}

    def begin(self, question: str) -> None:
        self._question = question

    def end(self) -> None:
        self._question, self._ready = None, {}

    async def take(self, run: Callable[..., Awaitable[Sequence[Rows]]]) -> None:
        if self._question is not None:
            queries, are_steady = self._last.get(self._question, ((), False))
            if are_steady:
                try:
                    self._ready = {queries: await run(*queries)}
                except Nl2sqlError as error:
                    self._ready = {queries: error}

    def answers(self, queries: Queries) -> Sequence[Rows] | None:
        """Returns the answers if these are a question's first queries, and were guessed."""
        question, ready = self._question, self._ready
        self.end()
        if question is not None:
            self._last[question] = queries, self._last.get(question, ((), False))[0] == queries
        if isinstance(outcome := ready.get(queries), Nl2sqlError):
            raise outcome
        return outcome
