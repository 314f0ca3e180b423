"""Takes a bounded sample of the statements that succeed through the relay, for the engine.

Looking at a statement costs the relay its fast path. So each connection may show only so many
statements a second: all those of a person or a dashboard, and few of a busy application.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from weakref import WeakSet

from nl2sql_proxy.link.messages import Traffic

TICK_SECONDS = 1
TICKS_PER_BATCH = 3
MOST_LOOKS_A_CONNECTION, MOST_LOOKS = 30, 300
"""The statements that are looked at in one tick."""
MOST_OF_A_LOGIN, MOST_BYTES = 200, 2_000_000
"""The limits of one batch."""
MOST_ALIKE = 3
"""A few runs of a statement are enough to tell its parameters from its constants."""
LONGEST_STATEMENT = 30_000
MOST_PREPARED, MOST_PREPARED_BYTES = 300, 100_000


class TrafficSample:
    """The statements that wait to go to the engine, and the taps that wait for a new allowance."""

    def __init__(self, send: Callable[[Traffic], None]) -> None:
        self.used_taps: WeakSet[Tap] = WeakSet()
        self._send = send
        self._timer: asyncio.TimerHandle | None = None
        self._begin_batch()

    @property
    def is_on(self) -> bool:
        return self._timer is not None

    def switch(self, is_on: bool) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if is_on:
            self._tick(0)

    def add(self, database: str, login: str, sql: bytes) -> None:
        is_full = self._per_login[login] >= MOST_OF_A_LOGIN or self._bytes > MOST_BYTES
        if self._timer is None or is_full or len(sql) > LONGEST_STATEMENT:
            return
        alike = database, login, sql.translate(None, b"0123456789")
        if self._alike[alike] < MOST_ALIKE:
            self._alike[alike] += 1
            self._per_login[login] += 1
            self._bytes += len(sql)
            self._statements.append((database, login, sql))

    def _begin_batch(self) -> None:
        self._statements: list[tuple[str, str, bytes]] = []
        self._alike: Counter[tuple[str, str, bytes]] = Counter()
        self._per_login: Counter[str] = Counter()
        self._bytes = 0

    def _tick(self, number: int) -> None:
        self._timer = asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick, number + 1)
        taps, self.used_taps = list(self.used_taps), WeakSet()
        for tap in taps:
            tap.allow(min(max(1, MOST_LOOKS // len(taps)), MOST_LOOKS_A_CONNECTION))
        if number % TICKS_PER_BATCH == 0 and self._statements:
            self._send(Traffic(self._statements))
            self._begin_batch()


class Tap:
    """One connection's part in the sample. A statement counts once the server has answered it."""

    def __init__(self, sample: TrafficSample, database: str, login: str) -> None:
        self.database = database
        self.login = login
        self.allowance = MOST_LOOKS_A_CONNECTION if sample.is_on else 0
        """The number of statements that the relay is still to show in this tick."""
        self.pending: list[bytes] = []
        self.on_allowance: Callable[[], None] = lambda: None
        self._sample = sample
        self._prepared: dict[bytes, bytes] = {}
        sample.used_taps.add(self)

    def allow(self, statements: int) -> None:
        if not self.allowance:
            self._prepared.pop(b"", None)  # The unnamed statement may have been replaced unseen.
        self.allowance = statements
        self.on_allowance()

    def prepared(self, name: bytes, sql: bytes) -> None:
        self._prepared.pop(name, None)
        if len(sql) <= LONGEST_STATEMENT:
            self._prepared[name] = sql
        kept = self._prepared
        while len(kept) > MOST_PREPARED or sum(map(len, kept.values())) > MOST_PREPARED_BYTES:
            del kept[next(iter(kept))]
        if name:
            self.spend()

    def executed(self, name: bytes) -> None:
        self.sent(self._prepared.get(name, b""))

    def sent(self, sql: bytes) -> None:
        self.spend()
        if 0 < len(sql) <= LONGEST_STATEMENT and len(self.pending) < MOST_LOOKS_A_CONNECTION:
            self.pending.append(sql)

    def spend(self) -> None:
        self.allowance = max(0, self.allowance - 1)
        self._sample.used_taps.add(self)

    def succeeded(self) -> None:
        for sql in self.pending:
            self._sample.add(self.database, self.login, sql)
        self.pending.clear()
