"""One worker process, as the relay sees it."""

import asyncio
import itertools
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar, cast

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, Unavailable
from nl2sql_engine.caller import Caller, PreparingCaller
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.link.channel import Channel
from nl2sql_proxy.link.messages import (
    Activity,
    CallerInfo,
    Cancel,
    CancelHere,
    Columns,
    Done,
    Failed,
    HttpEnded,
    JobMessage,
    Message,
    Ping,
    Retire,
    Run,
    RunWithTimeout,
    Submit,
)
from nl2sql_proxy.link.requests import Request

STOP_SECONDS = 40
GRACE_SECONDS = 10
LAST_NEWS_SECONDS = 1

T = TypeVar("T")


def engine_down() -> Unavailable:
    return Unavailable(
        "the nl2sql engine is not running", hint="It restarts by itself: ask again in a moment."
    )


class Job:
    """One request in progress. It is told to stop between queries, never in the middle of one."""

    def __init__(self) -> None:
        self.inbox: asyncio.Queue[JobMessage | Nl2sqlError] = asyncio.Queue()

    def stop(self, reason: Nl2sqlError) -> None:
        self.inbox.put_nowait(reason)


class WorkerProcess:
    """The child process that holds the engine, with the jobs that it is serving."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        http: socket.socket | None,
        on_cancel: Callable[[bytes], None],
    ) -> None:
        self.settings = settings
        self.serves_http = False
        self._http = http
        self._on_cancel = on_cancel
        self.is_ready = False
        self.is_retired = False
        self._database = database
        self._stopped = asyncio.Event()
        self._channel: Channel | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._jobs: dict[int, Job] = {}
        self._ids = itertools.count(1)
        self._heard = 0

    async def wait_unless_stopped(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    async def run(self) -> None:
        """Starts the process, and takes its messages until it has ended."""
        if self._stopped.is_set():
            return
        ours, theirs = socket.socketpair()
        # The relay holds the HTTP socket, so that requests wait for a new engine and do not fail.
        passed = [s.fileno() for s in (theirs, self._http) if s and s.fileno() >= 0]
        with theirs:
            self._process = process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                "-m",
                "nl2sql_proxy.worker.main",
                *map(str, passed),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C in the terminal is for us to act on.
            )
        assert process.stdin
        process.stdin.write(pickle.dumps((self._database, self.settings)))
        process.stdin.close()
        self._channel = channel = await Channel.over(ours)
        self.serves_http = len(passed) > 1
        if self.is_retired:
            channel.close()
        async for message in channel.messages():
            self._heard += 1
            self.is_ready = True
            match message:
                case JobMessage(job_id) if job_id in self._jobs:
                    self._jobs[job_id].inbox.put_nowait(message)
                case CancelHere(key):
                    self._on_cancel(key)
                case HttpEnded():
                    self.serves_http = False
                    self._stop_if_done()
        self.is_ready = self.serves_http = False
        channel.close()
        for job in self._jobs.values():
            job.stop(engine_down())
        try:
            await asyncio.wait_for(process.wait(), STOP_SECONDS)
        except TimeoutError:
            process.kill()

    def retire(self) -> None:
        self.is_retired = True
        self.send(Retire())
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self.is_retired and not (self._jobs or self.serves_http):
            asyncio.get_running_loop().call_later(LAST_NEWS_SECONDS, self.stop)

    def stop(self) -> None:
        self.is_retired = True
        self._stopped.set()
        if self._channel:
            self._channel.close()

    def send(self, message: Message) -> None:
        if self._channel:
            self._channel.send(message)

    def offer(self, message: Message) -> None:
        """Sends a message that may be lost, unless the worker is behind."""
        if self.is_ready and self._channel and not self._channel.is_behind:
            self._channel.send(message)

    async def submit(
        self,
        request: Request[T],
        caller: Caller,
        job: Job,
        meanwhile: Callable[[], Awaitable[None]],
    ) -> T:
        """Sends a request, runs the queries that the engine asks for, and returns its result."""
        job_id = next(self._ids)
        self._jobs[job_id] = job
        patience = self.settings.answer.timeout + GRACE_SECONDS
        timer = asyncio.get_running_loop().call_later(patience, self._give_up, job)
        self.send(Submit(job_id, request, CallerInfo.of(caller)))
        try:
            await meanwhile()
            while True:
                match await job.inbox.get():
                    case Done(result=result):
                        return cast(T, result)
                    case Failed() as failure:
                        raise failure.as_error()
                    case Nl2sqlError() as reason_to_stop:
                        raise reason_to_stop
                    case Activity(text=text):
                        caller.report(text)
                    case Run() | RunWithTimeout() | Columns() as call:
                        self.send(await _reply_to(call, caller))
        except BaseException:
            self.send(Cancel(job_id))
            raise
        finally:
            timer.cancel()
            del self._jobs[job_id]
            self._stop_if_done()

    def _give_up(self, job: Job) -> None:
        # The engine keeps to the time limit itself. If it has not even said so, it may be stuck.
        if job.inbox.empty():
            self.kill_unless_heard_within(GRACE_SECONDS)
        job.stop(Cancelled("the nl2sql engine did not answer in time", hint="Ask again."))

    def kill_unless_heard_within(self, seconds: float) -> None:
        self.send(Ping())
        asyncio.get_running_loop().call_later(seconds, self._kill_if_silent, self._heard)

    def _kill_if_silent(self, heard_before: int) -> None:
        if self._heard == heard_before and self._process:
            with suppress(ProcessLookupError):
                self._process.kill()


async def _reply_to(call: Run | RunWithTimeout | Columns, caller: Caller) -> Done | Failed:
    # The engine makes the last two calls only on MySQL and SQLite, whose callers have them.
    preparing = cast(PreparingCaller, caller)
    try:
        match call:
            case Run():
                return Done(call.job_id, await caller.run(*call.queries))
            case RunWithTimeout():
                return Done(call.job_id, await preparing.run_with_timeout(call.query))
            case Columns():
                return Done(call.job_id, await preparing.columns(call.sql))
    except Nl2sqlError as error:
        return Failed.of(call.job_id, error)
