"""The engine as one client connection of the relay sees it."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from nl2sql_catalog.errors import Cancelled
from nl2sql_engine.caller import Answer, GuardedStatement, Origin, Rows, RunOutcome, Use
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.options import PolicyOptions
from nl2sql_engine.parameters import Value
from nl2sql_proxy.config.policy_settings import withholds_values
from nl2sql_proxy.link.messages import ConnectionClosed
from nl2sql_proxy.link.requests import Ask, ExtensionVerifier, GuardStatement, Request
from nl2sql_proxy.link.result_cache import ResultCache
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.link.worker_process import Job

T = TypeVar("T")

FIRST_NOTICE_SECONDS = 2
NOTICE_SECONDS = 5


@dataclass(frozen=True)
class ClientInfo:
    """A client's login and database, with the rules that the settings give that login."""

    database: str
    login: str
    policy: PolicyOptions | None
    is_guarded: bool
    """True if its own SQL goes through the guard too."""
    identity: Identity
    origin: Origin

    @property
    def withholds_values(self) -> bool:
        return withholds_values(self.policy)


class EngineClient(ABC):
    """The client through which one connection makes requests of the engine.

    It is also the engine's `Caller` for that connection. Each protocol has a subclass, which runs
    the engine's queries on the client's own session.
    """

    verified_role: str | None = None
    interrupted_sqlstate = "08006"  # Only a lost connection interrupts a run without an error.

    def __init__(self, supervisor: Supervisor, client: ClientInfo) -> None:
        self.database = client.database
        self.login = client.login
        self.roles = client.identity.roles
        self._origin = client.origin
        self.connection = secrets.token_hex(8)
        self._supervisor = supervisor
        self._job: Job | None = None
        self._activity = "starting"
        self._notice_timer: asyncio.TimerHandle | None = None

    @abstractmethod
    async def run(self, *queries: str) -> Sequence[Rows]:
        """Runs the engine's queries as the client: read-only, time-limited and rolled back."""

    @abstractmethod
    def notify(self, text: str) -> None:
        """Sends the waiting client a notice, if its protocol has a way."""

    async def while_engine_begins(self) -> None:  # noqa: B027
        """Does whatever is best done while the engine takes up a request."""

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def guard_only(self) -> bool:
        return False

    @property
    def strategy(self) -> str:
        return ""

    @property
    def is_asking(self) -> bool:
        return self._job is not None

    @property
    def result_cache(self) -> ResultCache | None:
        return self._supervisor.result_cache

    async def ask(
        self, question: str, use: Use = Use.TEXT, arguments: Sequence[Value] = ()
    ) -> Answer:
        return await self.submit_with_notices(Ask(question, use, tuple(arguments)))

    async def guard_statement(self, sql: str) -> GuardedStatement:
        return await self._submit(GuardStatement(sql))

    async def extension_verifier(self, user: str) -> str | None:
        return await self._submit(ExtensionVerifier(user))

    async def submit_with_notices(self, request: Request[T]) -> T:
        """Has the engine serve a request, and meanwhile tells the client what it waits for."""
        self._activity = "starting"
        self._schedule_notice(FIRST_NOTICE_SECONDS, time.monotonic())
        try:
            return await self._submit(request)
        finally:
            if self._notice_timer:
                self._notice_timer.cancel()

    def record_run(self, audit_id: str, outcome: RunOutcome) -> None:
        self._supervisor.record_run(audit_id, outcome)

    def observe(self, sql: str) -> None:
        """Offers the client's own statement, which has succeeded, to be learnt from."""
        self.observe_encoded(sql.encode(errors="replace"))

    def observe_encoded(self, sql: bytes) -> None:
        if self._supervisor.traffic.is_on:
            self._supervisor.traffic.add(self.database, self.login, sql)

    def report(self, activity: str) -> None:
        self._activity = activity

    def cancel(self) -> None:
        if self._job:
            self._job.stop(Cancelled("canceling statement due to user request"))

    def close(self) -> None:
        has_asked = self._notice_timer is not None
        if has_asked:
            self._supervisor.send_to_all(ConnectionClosed(self.connection))

    async def _submit(self, request: Request[T]) -> T:
        self._job = job = Job()
        try:
            worker = await self._supervisor.ready_worker(job)
            return await worker.submit(request, self, job, self.while_engine_begins)
        finally:
            self._job = None

    def _progress(self, began: float) -> str:
        return f"nl2sql: {self._activity} ({time.monotonic() - began:.0f} s)"

    def _schedule_notice(self, seconds: float, began: float) -> None:
        def send() -> None:
            self.notify(self._progress(began))
            self._schedule_notice(NOTICE_SECONDS, began)

        self._notice_timer = asyncio.get_running_loop().call_later(seconds, send)
