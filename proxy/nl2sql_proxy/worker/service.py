"""The worker's end of the link, which serves the requests that the relay sends."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from nl2sql_engine.caller import Rows
from nl2sql_engine.engine import Engine
from nl2sql_proxy.link.channel import Channel
from nl2sql_proxy.link.messages import (
    Activity,
    CallerInfo,
    Cancel,
    Columns,
    ConnectionClosed,
    Done,
    Failed,
    JobMessage,
    Message,
    Ping,
    Ready,
    Run,
    RunsEnded,
    RunWithTimeout,
    Submit,
)
from nl2sql_proxy.link.requests import Request
from nl2sql_proxy.logs import for_user


class RelayedCaller:
    """A `Caller` whose connection lives in the relay, so that each query crosses the link."""

    def __init__(self, channel: Channel, job_id: int, info: CallerInfo) -> None:
        self.database = info.database
        self.login = info.login
        self.roles = info.roles
        self.origin = info.origin
        self.verified_role = info.verified_role
        self.connection = info.connection
        self.guard_only = info.guard_only
        self.strategy = info.strategy
        self.replies: asyncio.Queue[Done | Failed] = asyncio.Queue()
        self._channel = channel
        self._job_id = job_id

    async def run(self, *queries: str) -> Sequence[Rows]:
        return list(await self._call(Run(self._job_id, queries)))

    async def columns(self, sql: str) -> list[str]:
        return list(await self._call(Columns(self._job_id, sql)))

    async def run_with_timeout(self, query: str) -> Rows:
        return list(await self._call(RunWithTimeout(self._job_id, query)))

    def report(self, activity: str) -> None:
        self._channel.send(Activity(self._job_id, activity))

    async def _call(self, call: JobMessage) -> Any:
        self._channel.send(call)
        reply = await self.replies.get()
        if isinstance(reply, Failed):
            raise reply.as_error()
        return reply.result


class Service:
    """The loop that takes the relay's messages, and runs each job as a task of its own."""

    def __init__(self, engine: Engine, channel: Channel) -> None:
        self._engine = engine
        self._channel = channel
        self._callers: dict[int, RelayedCaller] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def serve(self, on_other: Callable[[Message], None]) -> None:
        """Runs until the relay has gone. Messages that are not for the engine go to `on_other`."""
        self._channel.send(Ready())
        async for message in self._channel.messages():
            match message:
                case Submit(job_id, request, info):
                    self._callers[job_id] = caller = RelayedCaller(self._channel, job_id, info)
                    self._tasks[job_id] = asyncio.create_task(self._work(job_id, request, caller))
                case Done(job_id) | Failed(job_id) if job_id in self._callers:
                    self._callers[job_id].replies.put_nowait(message)
                case Cancel(job_id) if job_id in self._tasks:
                    self._tasks[job_id].cancel()
                    self._forget(job_id)
                case Ping():
                    self._channel.send(Ready())
                case RunsEnded(outcomes):
                    for audit_id, outcome in outcomes.items():
                        self._engine.audit.ran(audit_id, outcome)
                case ConnectionClosed(connection):
                    self._engine.connection_closed(connection)
                case _:
                    on_other(message)
        unfinished = list(self._tasks.values())
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    async def _work(self, job_id: int, request: Request[Any], caller: RelayedCaller) -> None:
        try:
            self._channel.send(Done(job_id, await request.serve(self._engine, caller)))
        except Exception as error:
            self._channel.send(Failed.of(job_id, for_user(error, "a question")))
        finally:
            self._forget(job_id)

    def _forget(self, job_id: int) -> None:
        self._callers.pop(job_id, None)
        self._tasks.pop(job_id, None)
