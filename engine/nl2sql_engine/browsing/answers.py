"""The store's table of what was asked in the console."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.store.store import Store
from nl2sql_engine.memory.pins import FIELDS, Pin

_OWN = "(source, database, login) = ($1, $2, $3)"


@dataclass(frozen=True)
class KeptAnswer:
    """One question that was asked in the console. Its id is the key of its link."""

    id: str
    asked_at: datetime
    login: str
    question: str
    arguments: list[Any]
    sql: str | None
    pin: int | None
    saved: bool

    @staticmethod
    def from_row(row: Iterable[Any]) -> "KeptAnswer":
        id, asked_at, login, question, arguments, sql, pin, saved = row
        return KeptAnswer(id, asked_at, login, question, json.loads(arguments), sql, pin, saved)


@dataclass(frozen=True)
class KeptAnswers:
    """The answers of one database, as one login may list and save them."""

    store: Store
    source: str
    database: str
    login: str

    async def add(
        self, question: str, arguments: object, sql: str | None, pin: int | None, keep_days: float
    ) -> KeptAnswer:
        async with self.store.connection() as connection:
            (row,) = await connection.fetch(
                f"""WITH old AS (DELETE FROM nl2sql.answers
                    WHERE source = $1 AND NOT saved AND asked_at < now() - $9::interval)
                INSERT INTO nl2sql.answers
                    (source, database, login, id, question, arguments, sql, pin)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                RETURNING id, asked_at, login, question, arguments, sql, pin, EXISTS (
                    SELECT FROM nl2sql.answers
                    WHERE {_OWN} AND saved AND question = $5 AND arguments = $6)""",
                *self._owner,
                secrets.token_urlsafe(12),
                question,
                json.dumps(arguments),
                sql,
                pin,
                timedelta(days=min(keep_days, 100_000)),
            )
        return KeptAnswer.from_row(row)

    async def find(self, id: str) -> KeptAnswer:
        """Returns anyone's answer. What its reader may be shown of it is yet to be decided."""
        async with self.store.connection() as connection:
            row = await connection.fetchrow(
                f"""SELECT id, asked_at, login, question, arguments, sql, pin, EXISTS (
                    SELECT FROM nl2sql.answers
                    WHERE {_OWN} AND saved AND (question, arguments) = (it.question, it.arguments))
                FROM nl2sql.answers it WHERE (source, database, id) = ($1, $2, $4)""",
                *self._owner,
                id,
            )
        if row is None:
            raise Nl2sqlError(
                f"there is no such answer in {self.database}",
                hint="The link may have expired, or be for another database.",
                sqlstate="02000",
            )
        return KeptAnswer.from_row(row)

    async def own(self, text: str, *, saved: bool, count: int, offset: int) -> list[KeptAnswer]:
        """Returns the login's questions that hold the text, each once, the latest first."""
        async with self.store.connection() as connection:
            rows = await connection.fetch(
                f"""SELECT * FROM (
                    SELECT DISTINCT ON (question, arguments)
                        id, asked_at, login, question, arguments, sql, pin,
                        bool_or(saved) OVER (PARTITION BY question, arguments) AS saved
                    FROM nl2sql.answers
                    WHERE {_OWN} AND strpos(lower(concat(question, arguments)), lower($4)) > 0
                    ORDER BY question, arguments, asked_at DESC) latest
                WHERE saved OR NOT $5 ORDER BY asked_at DESC LIMIT {count:d} OFFSET {offset:d}""",
                *self._owner,
                text,
                saved,
            )
        return list(map(KeptAnswer.from_row, rows))

    async def save(self, answer: KeptAnswer, is_saved: bool) -> None:
        """Marks the login's own answer. A saved one is kept for good, and so is its link."""
        async with self.store.connection() as connection:
            await connection.execute(
                f"""UPDATE nl2sql.answers SET saved = $4 AND id = $5
                WHERE {_OWN} AND question = $6 AND arguments = $7""",
                *self._owner,
                is_saved,
                answer.id,
                answer.question,
                json.dumps(answer.arguments),
            )

    async def pin_of(self, answer: KeptAnswer) -> tuple[Pin, bool] | None:
        """Returns the pin that gave an answer, and whether that has been retired."""
        query = f"SELECT {FIELDS}, retired_at FROM nl2sql.pins WHERE id = $1"
        async with self.store.connection() as connection:
            row = await connection.fetchrow(query, answer.pin)
        return (Pin.from_row(row), bool(row["retired_at"])) if row else None

    @property
    def _owner(self) -> tuple[str, str, str]:
        return self.source, self.database, self.login
