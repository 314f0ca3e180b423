"""How many questions each login may put to the model."""

import time
from collections import defaultdict, deque

from nl2sql_catalog.errors import OverLimit


class RateLimit:
    """A limit on the new questions that each login may ask within a minute."""

    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._recent: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=per_minute))

    def count(self, login: str) -> None:
        recent, now = self._recent[login], time.monotonic()
        if len(recent) == self._per_minute and (wait := recent[0] + 60 - now) > 0:
            raise OverLimit(
                f"{login} has asked {self._per_minute} new questions within a minute",
                hint=f"Wait {wait:.0f} seconds, or raise [limits] questions_per_minute.",
            )
        recent.append(now)
