"""Keeps a worker process running beside the relay, and replaces it when the settings change."""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.caller import RunOutcome
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.link.messages import CancelElsewhere, Load, Message, Retire, RunsEnded
from nl2sql_proxy.link.result_cache import ResultCache
from nl2sql_proxy.link.traffic import TrafficSample
from nl2sql_proxy.link.verdicts import Verdicts
from nl2sql_proxy.link.worker_process import Job, WorkerProcess, engine_down

log = logging.getLogger(__name__)

START_SECONDS = 30
LONGEST_PAUSE = 10
GATHER_SECONDS = 0.05
SILENT_SECONDS = 60
LONGEST_KEY = 260


class Supervisor:
    """The owner of the worker processes: the current one, and any that are finishing their jobs."""

    def __init__(self, database: Database, settings: Settings, http: socket.socket | None) -> None:
        self.on_cancel: Callable[[bytes], None] = lambda key: None
        """Called with the key of a cancel request that reached another replica."""
        self.result_cache: ResultCache | None = None
        self.traffic = TrafficSample(lambda batch: self._worker.offer(batch))
        self.verdicts = Verdicts()
        self._database = database
        self._http = http
        self._ended_runs: dict[str, RunOutcome] = {}
        self._worker = self._new_worker(settings)
        self._running: dict[WorkerProcess, asyncio.Task[None]] = {}

    @property
    def has_replicas(self) -> bool:
        return bool(self._worker.settings.store.url)

    async def ready_worker(self, job: Job) -> WorkerProcess:
        """Returns the current worker once it has started. Stopping the job ends the wait."""
        deadline = time.monotonic() + min(START_SECONDS, self._worker.settings.answer.timeout)
        while not self._worker.is_ready:
            if time.monotonic() > deadline:
                raise engine_down()
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(job.inbox.get(), 0.05)
                assert isinstance(reason, Nl2sqlError)
                raise reason
        return self._worker

    def record_run(self, audit_id: str, outcome: RunOutcome) -> None:
        """Tells the audit log how the run of an answer's SQL ended.

        Success waits a moment, so that the worker is not woken while the client awaits its rows.
        A failure must arrive before the client asks again.
        """
        if not self._ended_runs:
            asyncio.get_running_loop().call_later(GATHER_SECONDS, self._send_ended_runs)
        self._ended_runs[audit_id] = outcome
        if outcome.sqlstate:
            self._send_ended_runs()

    def cancel_elsewhere(self, key: bytes) -> None:
        if self.has_replicas and self._worker.is_ready and len(key) <= LONGEST_KEY:
            self._worker.send(CancelElsewhere(key))

    def report_load(self, connections: int) -> None:
        self.send_to_all(Load(connections, time.process_time()))
        # HTTP does not pass through the relay, so nothing else would show a hung worker.
        if self._worker.is_ready:
            self._worker.kill_unless_heard_within(SILENT_SECONDS)

    def send_to_all(self, message: Message) -> None:
        for worker in self._running:
            worker.send(message)

    def replace(self, settings: Settings) -> None:
        """Starts a new worker for new jobs. The old one ends when it has finished its own."""
        self._worker.retire()
        seconds = settings.cache.results_ttl
        self.result_cache = ResultCache(seconds) if seconds else None
        self._start(settings, pause=0)
        self.traffic.switch(settings.learn.traffic)

    async def drain_http(self) -> None:
        if self._http:
            self._http.close()
        self.send_to_all(Retire())
        while any(worker.serves_http for worker in self._running):
            await asyncio.sleep(0.02)

    async def close(self) -> None:
        self.traffic.switch(False)
        self._send_ended_runs()
        for worker in self._running:
            worker.stop()
        await asyncio.gather(*self._running.values())

    def _send_ended_runs(self) -> None:
        runs, self._ended_runs = self._ended_runs, {}
        self.send_to_all(RunsEnded(runs))

    def _new_worker(self, settings: Settings) -> WorkerProcess:
        return WorkerProcess(self._database, settings, self._http, lambda key: self.on_cancel(key))

    def _start(self, settings: Settings, pause: float) -> None:
        self._worker, self.verdicts = self._new_worker(settings), Verdicts()
        self._running[self._worker] = asyncio.create_task(self._watch(self._worker, pause))

    async def _watch(self, worker: WorkerProcess, pause: float) -> None:
        await worker.wait_unless_stopped(pause)
        began = time.monotonic()
        try:
            await worker.run()
        except OSError as error:
            log.error("cannot start the engine: %s", error)
        del self._running[worker]
        if not worker.is_retired:
            log.warning("the engine stopped; starting it again")
            crashed_at_once = time.monotonic() - began < LONGEST_PAUSE
            next_pause = min(2 * pause + 0.1, LONGEST_PAUSE) if crashed_at_once else 0
            self._start(worker.settings, next_pause)
