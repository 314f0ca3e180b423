"""Finds the requests of a guarded connection whose query already has a verdict."""

from collections.abc import Mapping

from nl2sql_proxy.link.verdicts import trimmed
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.engine_client import PostgresEngineClient
from nl2sql_proxy.protocols.postgres.executor import Prepared
from nl2sql_proxy.protocols.postgres.framing import Frame
from nl2sql_proxy.protocols.postgres.messages import PORTAL
from nl2sql_proxy.protocols.postgres.relay import Relay
from nl2sql_proxy.protocols.postgres.repeat import RepeatedRequest
from nl2sql_proxy.protocols.postgres.state import IDLE, IN_TRANSACTION
from nl2sql_proxy.statements.statement import Statement

FIRST_USER_TYPE = 16384
_ENDING = messages.execute(b"") + messages.SYNC
_DESCRIBED_ENDING = messages.describe(PORTAL, b"") + _ENDING


class Repeats:
    """The recogniser of whole requests that need no analysis. All others take the long way."""

    def __init__(
        self, relay: Relay, engine: PostgresEngineClient, statements: Mapping[bytes, Prepared]
    ) -> None:
        self._state = relay.state
        self._server = relay.server
        self._framer = relay.client.framer
        self._engine = engine
        self._statements = statements

    def recognise(self, frame: Frame) -> RepeatedRequest | None:
        """Returns the request that a message begins, if all of it is here and it has a verdict."""
        state = self._state
        if state.unanswered or state.batch or state.count_in_doubt or self._server.framer.remainder:
            return None
        if frame.missing or state.status not in (IDLE, IN_TRANSACTION):
            return None
        if frame.tag == tags.QUERY:
            sql = trimmed(frame.body.partition(b"\0")[0])
            verdict = self._engine.verdict(sql)
            return RepeatedRequest(sql, verdict) if verdict and verdict.is_read else None
        if frame.body[:1] != b"\0":  # It names its portal or its statement.
            return None
        if frame.tag == tags.BIND:
            name, _, arguments = frame.body[1:].partition(b"\0")
            prepared = self._statements.get(name)
            if prepared and prepared.is_confirmed and prepared.plain_sql:
                return self._bound(prepared, name, arguments, messages.BIND_COMPLETE, 0)
        return self._parsed(frame) if frame.tag == tags.PARSE else None

    def _parsed(self, frame: Frame) -> RepeatedRequest | None:
        bind = self._framer.peek_frame()
        if not bind or bind.tag != tags.BIND or bind.missing or bind.body[:2] != b"\0\0":
            return None
        sql, types = trimmed(frame.body.split(b"\0", 2)[1]), messages.read_parse_types(frame.body)
        if max(types, default=0) >= FIRST_USER_TYPE:
            return None
        text = sql.decode(self._state.codec, "surrogateescape")
        prepared = Prepared(Statement((text,), text=text), types, plain_sql=sql)
        acknowledgements = messages.PARSE_COMPLETE + messages.BIND_COMPLETE
        return self._bound(prepared, b"", bind.body[2:], acknowledgements, len(bind.encode()))

    def _bound(
        self, prepared: Prepared, name: bytes, arguments: bytes, acknowledgements: bytes, start: int
    ) -> RepeatedRequest | None:
        is_described = self._framer.has_at(start, _DESCRIBED_ENDING)
        if not (is_described or self._framer.has_at(start, _ENDING)):
            return None
        size = start + len(_DESCRIBED_ENDING if is_described else _ENDING)
        verdict = self._engine.verdict(sql := prepared.plain_sql)
        if not (verdict and verdict.is_read):
            return None
        return RepeatedRequest(
            sql, verdict, prepared, name, arguments, is_described, acknowledgements, size
        )
