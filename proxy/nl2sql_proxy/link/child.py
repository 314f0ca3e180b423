"""One engine process, as the relay sees it."""

import asyncio
import itertools
import pickle
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, Unavailable
from nl2sql_engine.caller import Caller
from nl2sql_proxy.database import Database
from nl2sql_proxy.link.channel import Channel, Message, failure_in
from nl2sql_proxy.settings import Settings

STOP_SECONDS = 40
GRACE_SECONDS = 10
LAST_NEWS_SECONDS = 1

Texts = Sequence[str | None]


def engine_down() -> Unavailable:
    return Unavailable(
        "the nl2sql engine is not running", hint="It restarts by itself: ask again in a moment."
    )


class Inquiry:
    """One piece of work in flight. It is told to stop between runs, never in the middle of one."""

    def __init__(self) -> None:
        self.inbox: asyncio.Queue[Message | Nl2sqlError] = asyncio.Queue()

    def stop(self, reason: Nl2sqlError) -> None:
        self.inbox.put_nowait(reason)


class Child:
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
        self._inquiries: dict[int, Inquiry] = {}
        self._ids = itertools.count(1)
        self._heard = 0

    async def wait_unless_stopped(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    async def run(self) -> None:
        """Until the process has ended."""
        if self._stopped.is_set():
            return
        ours, theirs = socket.socketpair()
        # The relay holds the HTTP socket, so that requests wait for a new engine and do not fail.
        passed = [s.fileno() for s in (theirs, self._http) if s and s.fileno() >= 0]
        with theirs:
            self._process = process = await asyncio.create_subprocess_exec(
                sys.executable,
                *("-P", "-m", "nl2sql_proxy.link.engine_process", *map(str, passed)),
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
            if inquiry := self._inquiries.get(message["id"]):
                inquiry.inbox.put_nowait(message)
            elif message["kind"] == "cancel_here":
                self._on_cancel(bytes.fromhex(message["key"]))
            elif message["kind"] == "http_ended":
                self.serves_http = False
                self._stop_if_done()
        self.is_ready = self.serves_http = False
        channel.close()
        for inquiry in self._inquiries.values():
            inquiry.stop(engine_down())
        try:
            await asyncio.wait_for(process.wait(), STOP_SECONDS)
        except TimeoutError:
            process.kill()

    def retire(self) -> None:
        self.is_retired = True
        self.tell("retire")
        self._stop_if_done()

    def _stop_if_done(self) -> None:
        if self.is_retired and not (self._inquiries or self.serves_http):
            asyncio.get_running_loop().call_later(LAST_NEWS_SECONDS, self.stop)

    def stop(self) -> None:
        self.is_retired = True
        self._stopped.set()
        if self._channel:
            self._channel.close()

    def tell(self, kind: str, **fields: Any) -> None:
        if self._channel:
            self._channel.send(kind, 0, **fields)

    async def consult(
        self, job: str, texts: Texts, caller: Caller, inquiry: Inquiry
    ) -> dict[str, Any]:
        assert self._channel
        id = next(self._ids)
        self._inquiries[id] = inquiry
        patience = self.settings.answer.timeout + GRACE_SECONDS
        timer = asyncio.get_running_loop().call_later(patience, self._give_up, inquiry)
        who = [caller.database, caller.login, caller.vouched_role, caller.connection]
        session = [getattr(caller, "guard_only", False), getattr(caller, "strategy", "")]
        self._channel.send(job, id, texts=texts, caller=[*who, *session])
        try:
            return await _converse(self._channel, id, caller, inquiry)
        except BaseException:
            self._channel.send("cancel", id)
            raise
        finally:
            timer.cancel()
            del self._inquiries[id]
            self._stop_if_done()

    def _give_up(self, inquiry: Inquiry) -> None:
        """The engine keeps to the time limit itself. If it has not even said so, it is stuck."""
        if inquiry.inbox.empty():
            self.expect_pulse(GRACE_SECONDS)
        inquiry.stop(Cancelled("the nl2sql engine did not answer in time", hint="Ask again."))

    def expect_pulse(self, seconds: float) -> None:
        self.tell("ping")
        asyncio.get_running_loop().call_later(seconds, self._kill_if_silent, self._heard)

    def _kill_if_silent(self, heard_before: int) -> None:
        if self._heard == heard_before and self._process:
            with suppress(ProcessLookupError):
                self._process.kill()


async def _converse(channel: Channel, id: int, caller: Caller, inquiry: Inquiry) -> dict[str, Any]:
    while True:
        message = await inquiry.inbox.get()
        if isinstance(message, Nl2sqlError):
            raise message
        match message["kind"]:
            case "run" | "columns" | "glance" as method:
                try:
                    results = await getattr(caller, method)(*message["queries"])
                    channel.send("rows", id, results=results)
                except Nl2sqlError as error:
                    channel.send_failure(id, error)
            case "activity":
                caller.report(message["activity"])
            case "done":
                result: dict[str, Any] = message["result"]
                return result
            case _:
                raise failure_in(message)
