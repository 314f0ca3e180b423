"""What one question may spend on the model."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from nl2sql_catalog.errors import OverLimit, Unavailable
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_engine.options import AnswerOptions
from nl2sql_engine.trace import Trace

SHARE_OF_TIME_FOR_EXTRAS = 0.8


class BudgetSpent(OverLimit):
    """A question has used up its calls, its tokens or its time."""

    def __init__(self, setting: str) -> None:
        super().__init__(
            f"the question has used up [answer] {setting}",
            hint="Raise that setting, or choose a cheaper strategy.",
        )


class CallBudget:
    """The calls, tokens and time that one question may spend on the model."""

    def __init__(self, options: AnswerOptions, trace: Trace) -> None:
        self._options = options
        self._trace = trace
        self._reserve: int | None = None

    @contextmanager
    def extra(self, calls_in_reserve: int = 0) -> Iterator[None]:
        """Marks work that an answer can do without. It is given up if the budget or model fails."""
        outer, self._reserve = self._reserve, max(calls_in_reserve, self._reserve or 0)
        try:
            yield
        except (OverLimit, Unavailable) as limit:
            self._trace.stopped_short = True
            self._trace.steps.append(f"stopped short: {limit.message}")
        finally:
            self._reserve = outer

    @asynccontextmanager
    async def call(self, prompt: str) -> AsyncIterator[None]:
        trace, options, calls = self._trace, self._options, 1 + (self._reserve or 0)
        if trace.calls + calls > options.calls:
            raise BudgetSpent("calls")
        used = trace.prompt_tokens + trace.reply_tokens
        if used + calls * estimate_tokens(prompt) > options.tokens:
            raise BudgetSpent("tokens")
        trace.calls += 1
        seconds_left = SHARE_OF_TIME_FOR_EXTRAS * options.timeout - trace.elapsed
        try:
            async with asyncio.timeout(None if self._reserve is None else seconds_left):
                yield
        except TimeoutError:
            raise BudgetSpent("timeout") from None
