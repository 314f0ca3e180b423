"""The relay's side of the link: keeps an engine process running, and puts work to it."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import Caller
from nl2sql_proxy.database import Database
from nl2sql_proxy.link.child import Child, Inquiry, Texts, engine_down
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.wire.result_cache import ResultCache

log = logging.getLogger(__name__)

START_SECONDS = 30
LONGEST_PAUSE = 10
GATHER_SECONDS = 0.05
SILENT_SECONDS = 60
LONGEST_KEY = 260


class Supervisor:
    def __init__(self, database: Database, settings: Settings, http: socket.socket | None) -> None:
        self.on_cancel: Callable[[bytes], None] = lambda key: None
        """For a cancel request that reached another replica."""
        self._database = database
        self._http = http
        self._runs: dict[str, str | None] = {}
        self.results: ResultCache | None = None
        self._child = self._new_child(settings)
        self._running: dict[Child, asyncio.Task[None]] = {}

    @property
    def has_replicas(self) -> bool:
        return bool(self._child.settings.store.url)

    def cancel_elsewhere(self, key: bytes) -> None:
        if self.has_replicas and self._child.is_ready and len(key) <= LONGEST_KEY:
            self._child.tell("cancel_elsewhere", key=key.hex())

    def report_load(self, connections: int) -> None:
        """HTTP does not pass through the relay, so nothing else would show a hung engine."""
        self.tell("load", connections=connections, seconds=time.process_time())
        if self._child.is_ready:
            self._child.expect_pulse(SILENT_SECONDS)

    async def drain_http(self) -> None:
        if self._http:
            self._http.close()
        self.tell("retire")
        while any(child.serves_http for child in self._running):
            await asyncio.sleep(0.02)

    def replace(self, settings: Settings) -> None:
        """New work goes to a new engine. The old one ends when it has finished its own."""
        self._child.retire()
        seconds = settings.cache.results_ttl
        self.results = ResultCache(seconds) if seconds else None
        self._start(settings, pause=0)

    async def close(self) -> None:
        self._tell_runs()
        for child in self._running:
            child.stop()
        await asyncio.gather(*self._running.values())

    async def consult(
        self, job: str, texts: Texts, caller: Caller, inquiry: Inquiry
    ) -> dict[str, Any]:
        deadline = time.monotonic() + min(START_SECONDS, self._child.settings.answer.timeout)
        while not self._child.is_ready:
            if time.monotonic() > deadline:
                raise engine_down()
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(inquiry.inbox.get(), 0.05)
                assert isinstance(reason, Nl2sqlError)
                raise reason
        return await self._child.consult(job, texts, caller, inquiry)

    def ran(self, audit_ids: Sequence[str], sqlstate: str | None) -> None:
        """Gathered, so that the engine is not woken while the client awaits its last message."""
        if not self._runs:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._tell_runs)
        self._runs.update(dict.fromkeys(audit_ids, sqlstate))

    def _tell_runs(self) -> None:
        runs, self._runs = self._runs, {}
        self.tell("ran", runs=runs)

    def tell(self, kind: str, **fields: Any) -> None:
        """News that needs no reply."""
        for child in self._running:
            child.tell(kind, **fields)

    def _new_child(self, settings: Settings) -> Child:
        return Child(self._database, settings, self._http, lambda key: self.on_cancel(key))

    def _start(self, settings: Settings, pause: float) -> None:
        self._child = self._new_child(settings)
        self._running[self._child] = asyncio.create_task(self._watch(self._child, pause))

    async def _watch(self, child: Child, pause: float) -> None:
        await child.wait_unless_stopped(pause)
        began = time.monotonic()
        try:
            await child.run()
        except OSError as error:
            log.error("cannot start the engine: %s", error)
        del self._running[child]
        if not child.is_retired:
            log.warning("the engine stopped; starting it again")
            crashed_at_once = time.monotonic() - began < LONGEST_PAUSE
            self._start(child.settings, min(2 * pause + 0.1, LONGEST_PAUSE) * crashed_at_once)
