"""The relay's side of the link: keeps an engine process running, and puts questions to it."""

import asyncio
import itertools
import logging
import pickle
import socket
import sys
import time
from contextlib import suppress

from nl2sql_catalog.errors import Cancelled, Nl2sqlError, Unavailable
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_engine.caller import Answer, Caller
from nl2sql_proxy.link.channel import Channel, Message, failure_in
from nl2sql_proxy.settings import Settings

log = logging.getLogger(__name__)

START_SECONDS = 30
STOP_SECONDS = 40
GRACE_SECONDS = 5
LONGEST_PAUSE = 10


def _engine_down() -> Unavailable:
    return Unavailable(
        "the nl2sql engine is not running", hint="It restarts by itself: ask again in a moment."
    )


class Inquiry:
    """One question in flight. It is told to stop between runs, never in the middle of one."""

    def __init__(self) -> None:
        self.inbox: asyncio.Queue[Message | Nl2sqlError] = asyncio.Queue()

    def stop(self, reason: Nl2sqlError) -> None:
        self.inbox.put_nowait(reason)


class Supervisor:
    def __init__(self, url: PostgresUrl, settings: Settings) -> None:
        self._url = url
        self._settings = settings
        self._channel: Channel | None = None
        self._inquiries: dict[int, Inquiry] = {}
        self._ids = itertools.count(1)

    async def keep_running(self) -> None:
        """Until cancelled."""
        pause = 0.1
        while True:
            began = time.monotonic()
            await self._run_once()
            pause = 0.1 if time.monotonic() - began > 60 else min(2 * pause, LONGEST_PAUSE)
            log.warning("the engine stopped; starting it again")
            await asyncio.sleep(pause)

    async def answer(self, question: str, caller: Caller, inquiry: Inquiry) -> Answer:
        channel = await self._wait_for_engine(inquiry)
        id = next(self._ids)
        self._inquiries[id] = inquiry
        # The engine keeps to the time limit itself, unless it is stuck.
        overdue = Cancelled("the nl2sql engine did not answer in time", hint="Ask again.")
        timer = asyncio.get_running_loop().call_later(
            self._settings.answer.timeout + GRACE_SECONDS, inquiry.stop, overdue
        )
        channel.send(
            "ask", id, question=question, database=caller.database, connection=caller.connection
        )
        try:
            return await self._converse(channel, id, caller, inquiry)
        except BaseException:
            channel.send("cancel", id)
            raise
        finally:
            timer.cancel()
            del self._inquiries[id]

    def connection_closed(self, connection: str) -> None:
        if self._channel:
            self._channel.send("closed", 0, connection=connection)

    async def _wait_for_engine(self, inquiry: Inquiry) -> Channel:
        deadline = time.monotonic() + min(START_SECONDS, self._settings.answer.timeout)
        while self._channel is None:
            if time.monotonic() > deadline:
                raise _engine_down()
            with suppress(TimeoutError):
                reason = await asyncio.wait_for(inquiry.inbox.get(), 0.05)
                assert isinstance(reason, Nl2sqlError)
                raise reason
        return self._channel

    @staticmethod
    async def _converse(channel: Channel, id: int, caller: Caller, inquiry: Inquiry) -> Answer:
        while True:
            message = await inquiry.inbox.get()
            if isinstance(message, Nl2sqlError):
                raise message
            match message["kind"]:
                case "run":
                    try:
                        channel.send("rows", id, results=await caller.run(*message["queries"]))
                    except Nl2sqlError as error:
                        channel.send_failure(id, error)
                case "activity":
                    caller.report(message["activity"])
                case "done":
                    return Answer(message["sql"], message["explanation"])
                case _:
                    raise failure_in(message)

    async def _run_once(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                sys.executable,
                *("-P", "-m", "nl2sql_proxy.link.engine_process", str(theirs.fileno())),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C in the terminal is for us to act on.
            )
        assert process.stdin
        process.stdin.write(pickle.dumps((self._url, self._settings)))
        process.stdin.close()
        channel = await Channel.over(ours)
        try:
            async for message in channel.messages():
                if message["kind"] == "ready":
                    self._channel = channel
                elif inquiry := self._inquiries.get(message["id"]):
                    inquiry.inbox.put_nowait(message)
        finally:
            self._channel = None
            channel.close()
            for inquiry in self._inquiries.values():
                inquiry.stop(_engine_down())
            try:
                await asyncio.wait_for(process.wait(), STOP_SECONDS)
            except TimeoutError:
                process.kill()
