"""The engine's client for a PostgreSQL connection."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.caller import (
    HAS_FIXED_SNAPSHOT,
    WHO_AND_WHERE,
    Answer,
    GuardedStatement,
    Origin,
    Rows,
    Use,
)
from nl2sql_engine.parameters import Value
from nl2sql_proxy.link.client import ClientInfo, EngineClient
from nl2sql_proxy.link.head_start import HeadStart
from nl2sql_proxy.link.requests import Request
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.link.verdicts import Check, Verdict, trimmed
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.backend import command
from nl2sql_proxy.protocols.postgres.checks import checks_of
from nl2sql_proxy.protocols.postgres.read_only import CheckFailed, ReadOnly, aborted_transaction
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.state import FAILED

T = TypeVar("T")


class Consent(NamedTuple):
    """A statement that has passed the guard, as it was before that."""

    sql: str
    checks: Sequence[Check] | None
    """None if only the guard can tell whether its verdict still holds."""


class PostgresEngineClient(EngineClient):
    """The engine's client for a PostgreSQL connection, whose session runs the engine's queries."""

    def __init__(
        self, relay: Relay, read_only: ReadOnly, supervisor: Supervisor, client: ClientInfo
    ) -> None:
        super().__init__(supervisor, client)
        self._relay = relay
        self._read_only = read_only
        self._head_start = HeadStart()
        self._login = client.database, client.login, client.identity.roles
        self._role_and_path = ""
        """As the guard last found them. Connections that differ in these keep separate verdicts."""
        self._checks: list[Check] | None = None
        """While the guard is at work, the checks that stand for its queries so far."""
        self.last_consent: Consent | None = None

    @property
    def origin(self) -> Origin:
        """Some drivers set the application's name only after the login."""
        return Origin(self._origin.address, self._relay.state.application)

    async def submit_with_notices(self, request: Request[T]) -> T:
        if self._relay.state.status == FAILED:
            raise aborted_transaction()
        return await super().submit_with_notices(request)

    async def guard_statement(self, sql: str) -> GuardedStatement:
        if "\\" in sql and not self._relay.state.standard_strings:
            raise NotSupported(
                "a guarded connection cannot check SQL with backslashes under this setting",
                hint="SET standard_conforming_strings = on",
            )
        codec, verdicts = self._relay.state.codec, self._supervisor.verdicts
        given = trimmed(encode_sql(sql, codec))
        if (verdict := self.verdict(given)) and await self._holds(verdict):
            text = (verdict.sql or given).decode(codec, "surrogateescape")
            self.last_consent = Consent(sql, verdict.checks)
            return GuardedStatement(text, verdict.is_read)
        self._checks = []
        try:
            guarded = await super().guard_statement(sql)
            self.last_consent = Consent(sql, self._checks)
            if self._checks is not None:
                runnable = encode_sql(guarded.sql, codec)
                changed = b"" if runnable == given else runnable
                verdict = Verdict(changed, tuple(self._checks), guarded.is_read)
                verdicts.keep(self._owner, given, verdict)
            return guarded
        finally:
            self._checks = None

    def verdict(self, sql: bytes) -> Verdict | None:
        """Returns the guard's last verdict on a query. Its checks have yet to be made."""
        state = self._relay.state
        if not state.standard_strings and b"\\" in sql:
            return None
        return self._supervisor.verdicts.find(self._owner, sql)

    def drop_verdict(self, sql: bytes) -> None:
        """Spares a verdict that was only borrowed, since it may hold for those who own it."""
        owner = self._login, self._relay.state.codec, self._role_and_path
        self._supervisor.verdicts.drop(owner, sql)

    @property
    def _owner(self) -> Hashable:
        usual = self._supervisor.verdicts.usual_role_and_path.get(self._login, "")
        return self._login, self._relay.state.codec, self._role_and_path or usual

    async def _holds(self, verdict: Verdict) -> bool:
        if verdict.checks:
            if self._relay.state.status == FAILED:
                raise aborted_transaction()
            self._read_only.kept.begin()
            try:
                sent = self._read_only.send_checked(verdict.checks, b"")
                await self._read_only.receive_checked(sent, lambda reply: None)
            except CheckFailed:
                return False
        return True

    async def ask(
        self, question: str, use: Use = Use.TEXT, arguments: Sequence[Value] = ()
    ) -> Answer:
        self._head_start.begin(question)
        try:
            return await super().ask(question, use, arguments)
        finally:
            self._head_start.end()

    async def while_engine_begins(self) -> None:
        await self._head_start.take(self._run)

    async def run(self, *queries: str) -> Sequence[Rows]:
        return self._head_start.answers(queries) or await self._run(*queries)

    async def _run(self, *queries: str) -> Sequence[Rows]:
        codec = self._relay.state.codec
        # A verdict that rests on a failed query is not kept.
        checks, self._checks = self._checks, None
        steps = [command(encode_sql(query, codec)) for query in queries]
        try:
            replies = await self._read_only.run(steps, before_wait=True)
        except ProtocolError as error:
            raise ConnectionError(error.message) from error  # No trial can go on after this.
        except messages.ServerError as error:
            # Details and hints stay behind: they may name what the caller cannot read.
            raise Nl2sqlError(error.message, sqlstate=error.sqlstate) from None
        answers = [
            [_row(f.body, codec) for f in frames if f.tag == tags.DATA_ROW] for frames in replies
        ]
        if queries == (WHO_AND_WHERE,):
            self._role_and_path = repr(answers)
            self._supervisor.verdicts.usual_role_and_path.setdefault(self._login, repr(answers))
        # On an old snapshot, no check would see a change.
        is_blind = queries[0].endswith(HAS_FIXED_SNAPSHOT) and answers[0]
        if checks is not None and not is_blind:
            with suppress(Nl2sqlError):  # An answer cannot be sent back in this encoding.
                self._checks = [*checks, *checks_of(queries, answers, codec)]
        return answers

    def notify(self, text: str) -> None:
        self._relay.client.send_soon(
            messages.notice(text.encode(self._relay.state.codec, "replace"))
        )


def _row(body: bytes, codec: str) -> list[str | None]:
    values = messages.Reader(body).values()
    return [None if value is None else value.decode(codec, "replace") for value in values]
