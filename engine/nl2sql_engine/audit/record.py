"""One question in the audit log."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nl2sql_engine.trace import Trace

LONGEST_MESSAGE = 2000
LONGEST_REJECTED_SQL = 20_000
USERS_TEXT = ("question", "sql", "rejected_sql", "message")
"""The fields that can quote what users typed, or stored values."""


@dataclass
class AuditRecord:
    """One question in the audit log: who asked what, and how it ended."""

    source: str
    database: str
    login: str
    question: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    asked_at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    role: str | None = None
    sql: str | None = None
    outcome: str = "asked"
    sqlstate: str | None = None
    prompt_tokens: int = 0
    reply_tokens: int = 0
    seconds: float | None = None
    message: str | None = None
    rejected_sql: str | None = None
    model: str | None = None
    pin: int | None = None
    client_address: str | None = None
    application: str | None = None
    cached_tokens: int = 0
    judge_tokens: int = 0
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens + self.judge_tokens

    def add(self, trace: Trace) -> None:
        """Adds what one pass through the engine has spent."""
        self.role, self.model = trace.role, trace.model or self.model
        self.seconds = round((self.seconds or 0) + trace.elapsed, 4)
        self.prompt_tokens += trace.prompt_tokens
        self.cached_tokens += trace.cached_tokens
        self.reply_tokens += trace.reply_tokens
        self.add_cost(trace.cost)

    def add_cost(self, cost: float | None) -> None:
        if cost is not None:
            self.cost = (self.cost or 0) + cost

    def fail(self, sqlstate: str, message: str, trace: Trace) -> None:
        self.outcome, self.sqlstate = "unanswered", sqlstate
        self.message = message[:LONGEST_MESSAGE]
        self.rejected_sql = trace.last_sql[:LONGEST_REJECTED_SQL] or None
