"""Records what happened on the way to an answer."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager

from nl2sql_catalog.retrieval.supplement import OBSERVED, RULE
from nl2sql_catalog.schema import Fact, TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.model.base import Billed, Reply


class Trace:
    """The steps, timings and tokens of one question, for EXPLAIN ASK and the audit log."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self._began = time.perf_counter()
        self.seconds: dict[str, float] = defaultdict(float)
        self.steps: list[str] = []
        self.activity = "starting"
        self.role: str | None = None
        self.shown: list[TableName] = []
        """The tables in the prompt, best first."""
        self.core = 0
        self.facts: list[Fact] = []
        self.rules: list[str] = []
        """The labels of the instructions, terms and metrics in the prompt."""
        self.prompts: list[str] = []
        self.last_sql = ""
        """The latest SQL that was checked, whether or not it passed."""
        self.failed_trial = False
        self.stopped_short = False
        self.has_probabilities = False
        """True if the model has said how likely it found its own tokens."""
        self.is_continued = False
        """True if the question has been here before, when a driver asked for its columns."""
        self.calls = 0
        self.prompt_tokens = 0
        self.cached_tokens = 0
        self.reply_tokens = 0
        self.cost: float | None = None
        self.model: str | None = None
        """The model that was last asked for the SQL."""

    def count(self, reply: Reply) -> None:
        self.prompt_tokens += reply.prompt_tokens
        self.cached_tokens += reply.cached_tokens
        self.reply_tokens += reply.reply_tokens
        if reply.cost is not None:
            self.cost = (self.cost or 0) + reply.cost

    async def paid(self, replying: Awaitable[Reply], prompt_tokens: int) -> Reply:
        """Awaits a model's reply, and counts its tokens. Those of a cancelled one are estimated."""
        try:
            reply = await replying
        except asyncio.CancelledError:
            self.prompt_tokens += prompt_tokens
            raise
        except Billed as error:
            self.count(error.spent)
            raise
        self.count(reply)
        return reply

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    def report(self, activity: str) -> None:
        self.activity = activity
        self.caller.report(activity)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] += time.perf_counter() - began

    def explanation(self) -> dict[str, str]:
        timings = {**self.seconds, "total": self.elapsed}
        shown = [f"{label} ({RULE})" for label in self.rules]
        shown += _lines(fact for fact in self.facts if fact.source in (RULE, OBSERVED))
        cached = f" ({self.cached_tokens} cached)" if self.cached_tokens else ""
        return ({"knowledge": "\n".join(shown)} if shown else {}) | {
            "steps": "\n".join(self.steps),
            "tokens": f"{self.prompt_tokens} prompt{cached}, {self.reply_tokens} reply",
            "timings": ", ".join(f"{name} {s * 1000:.0f} ms" for name, s in timings.items()),
        }

    def what_was_sent(self) -> dict[str, str]:
        """Returns the further items of EXPLAIN VERBOSE ASK."""
        numbered = {f"prompt {number}": text for number, text in enumerate(self.prompts, 1)}
        return {"facts": "\n".join(_lines(self.facts))} | numbered


def _lines(facts: Iterable[Fact]) -> list[str]:
    return [
        f"{'.'.join(filter(None, [*fact.table, fact.column]))} ({fact.source}): {fact.text}"
        for fact in facts
        if fact.text
    ]
