"""The pins of all scopes, as an admin sees and changes them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.store.store import Store
from nl2sql_catalog.words import overlap
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.pins import (
    EVERYONE,
    FIELDS,
    FORGOT,
    REPORTED,
    VERIFIED,
    Pin,
    locked,
    put,
    retire,
)
from nl2sql_engine.memory.reports import require_shareable
from nl2sql_engine.question import canonical

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

PinRecord = dict[str, Any]

HIDDEN_COLUMNS = "'{key, gist, lower_gist, words, anchor}'::text[]"
_RECORDS = f"SELECT to_jsonb(pins) - {HIDDEN_COLUMNS} FROM nl2sql.pins"
_CHANGES_MEANING = re.compile(r"\d+|\b(?:no|not|many|much)\b").findall
SIMILAR = "similar to the published pin "
LEAST_SIMILARITY = 0.75

_AWAITS_REVIEW = f"(flag LIKE '{REPORTED}%' AND reviewed_by = '')"
_OF_QUESTION_AND_SQL = (
    "strpos(lower(concat_ws(' ', question, sql, published_to, scope)), lower($2)) > 0"
)
_REVIEW = "UPDATE nl2sql.pins SET reviewed_by = $2 WHERE id = $1"


@dataclass(frozen=True)
class PinAdmin:
    """An admin's view of the pins of all scopes, to list, forget, restore and publish them."""

    store: Store
    admin: str
    source: str | None = None
    """The one source whose pins this admin may touch, or None for all of them."""

    async def latest(
        self,
        count: int,
        text: str,
        *,
        retired: bool,
        flagged: bool,
        unreviewed: bool = False,
        offset: int = 0,
    ) -> list[PinRecord]:
        """Returns the latest pins whose question, SQL or scope holds the text, oldest first.

        A text such as #12 finds that pin too, even if it is retired, and puts it last.
        """
        number = re.fullmatch(r"(?:#|pin )(\d{1,18})", text.strip(), re.ASCII | re.IGNORECASE)
        records = await self._read(
            f"""SELECT to_jsonb(pins) - {HIDDEN_COLUMNS} FROM (
                SELECT * FROM nl2sql.pins WHERE scope @> $6 AND (id = $8 OR (
                    ($3 OR retired_at IS NULL OR ($4 OR $5) AND {_AWAITS_REVIEW})
                    AND (flag <> '' OR NOT $4) AND ($2 = '' OR {_OF_QUESTION_AND_SQL})
                    AND (origin = 'taught' AND reviewed_by = '' OR {_AWAITS_REVIEW} OR NOT $5)))
                ORDER BY id = $8 DESC, pinned_at DESC, id DESC LIMIT $1 OFFSET $7) pins""",
            count,
            text,
            retired,
            flagged,
            unreviewed,
            self._within,
            offset,
            int(number[1]) if number else 0,
        )
        return records[::-1]

    async def others_in_use(self, pins: Sequence[PinRecord]) -> dict[int, list[PinRecord]]:
        """Returns, for each pin, the other pins in use for its question in the same database."""
        records = await self._read(
            f"""{_RECORDS} WHERE retired_at IS NULL AND scope @> $2
            AND gist IN (SELECT gist FROM nl2sql.pins WHERE id = ANY($1))""",
            [pin["id"] for pin in pins],
            self._within,
        )
        by_question = defaultdict(list)
        for record in records:
            by_question[_question_key(record)].append(record)
        return {
            pin["id"]: [r for r in by_question[_question_key(pin)] if r["id"] != pin["id"]]
            for pin in pins
        }

    async def history(self, id: int) -> list[PinRecord]:
        """Returns all the pins that this one's question has had in its scope."""
        records = await self._read(
            f"""{_RECORDS}
            WHERE (key, published_to) = (SELECT key, published_to FROM nl2sql.pins WHERE id = $1)
            AND scope @> $2 ORDER BY pinned_at, id""",
            id,
            self._within,
        )
        if not records:
            raise _unknown(id)
        return records

    async def forget(self, id: int) -> None:
        async with self._changing(id) as (connection, scope, pin):
            current = await locked(connection, scope, pin.question, pin.published_to)
            if not (current and current.id == id) and not pin.flag.startswith(REPORTED):
                raise _not_in_use(id)
            await retire(connection, pin, self.admin + FORGOT)
            await connection.execute(_REVIEW, id, self.admin)

    async def forget_many(
        self, *, model: str | None, table: str, text: str, dry_run: bool
    ) -> list[PinRecord]:
        """Retires the pins that nobody has verified and that pass all the given tests."""
        query = f"""SELECT {FIELDS}, to_jsonb(pins) - {HIDDEN_COLUMNS} AS record FROM nl2sql.pins
            WHERE retired_at IS NULL AND NOT {VERIFIED} AND scope @> $1
            AND strpos(lower(concat_ws(' ', question, sql, scope ->> 'database', scope ->> 'login',
                scope ->> 'role')), lower($2)) > 0
            AND ($3::text IS NULL OR model = $3) AND ($4 = '' OR EXISTS (
                SELECT FROM jsonb_array_elements(tables) name
                WHERE lower($4) IN (lower(name ->> 1), lower(concat(name ->> 0, '.', name ->> 1)))))
            ORDER BY id"""
        async with self.store.connection(is_bulk=True) as connection, connection.transaction():
            rows = await connection.fetch(query, self._within, text, model, table)
            await connection.execute(
                """UPDATE nl2sql.pins SET retired_at = clock_timestamp(), retired_because = $2
                WHERE id = ANY($1) AND retired_at IS NULL""",
                [] if dry_run else [row["id"] for row in rows],
                f"{self.admin} forgot it with others",
            )
        return [json.loads(row["record"]) for row in rows]

    async def pin(self, id: int) -> tuple[Scope, Pin]:
        async with self._changing(id) as (_, scope, pin):
            return scope, pin

    async def rivals(self, id: int, role: str) -> list[str]:
        """Says which verified answers would go before the pin, were it published to the role."""
        scope, pin = await self.pin(id)
        records = await self._read(
            f"""{_RECORDS} WHERE key = $1 AND retired_at IS NULL AND published_to <> ALL($2)""",
            scope.whole_database.key(canonical(pin.question)),
            [role, EVERYONE],
        )
        rivals = (f"pin {r['id']}, for members of {r['published_to']}" for r in records)
        return [*(rivals if role == EVERYONE else ()), "what a member teaches for it later"]

    async def restore(self, id: int) -> Pin:
        """Makes a copy of the pin, without any flag, the current one."""
        async with self._changing(id) as (connection, scope, pin):
            await require_shareable(connection, pin)
            why = f"{self.admin} restored pin {id}"
            if pin.flag:
                await connection.execute(_REVIEW, id, self.admin)
            origin = "published" if pin.published_to else pin.origin  # The file may lack it now.
            restored = replace(pin, origin=origin, flag="", failed_runs=None, stands_in=False)
            return await put(connection, scope, restored, why)

    async def publish(self, id: int, role: str) -> Pin:
        async with self._changing(id) as (connection, scope, pin):
            if not pin.is_verified:
                raise Nl2sqlError(
                    f"nobody has verified pin {id}",
                    hint="Check its SQL, teach it with nl2sql_teach, and publish the new pin.",
                    sqlstate="55000",
                )
            current = await locked(connection, scope, pin.question, pin.published_to)
            if not current or current.id != id:
                raise _not_in_use(id)
            new = replace(pin, origin="published", author=self.admin, published_to=role, flag="")
            why = f"{self.admin} published pin {id}"
            await connection.execute(_REVIEW, id, self.admin)
            return await put(connection, scope.whole_database, new, why)

    async def flag_similar(self, published: Pin, members: Collection[str]) -> list[int]:
        """Flags the pins of nearly the same question that give other SQL to those it reaches."""
        scope, _ = await self.pin(published.id)
        reached = None if published.published_to == EVERYONE else [published.published_to, *members]
        async with self.store.connection(is_bulk=True) as connection:
            rows = await connection.fetch(
                """SELECT id, question FROM nl2sql.pins
                WHERE retired_at IS NULL AND scope @> $1 AND sql <> $2 AND flag = ''
                  AND ($3::text[] IS NULL OR scope ->> 'login' = ANY($3)
                       OR scope ->> 'role' = ANY($3) OR published_to = ANY($3))""",
                scope.json,
                published.sql,
                reached,
            )
            ids = [id for id, question in rows if _is_similar(question, published.question)]
            query = "UPDATE nl2sql.pins SET flag = $2 WHERE id = ANY($1)"
            await connection.execute(query, ids, f"{SIMILAR}{published.id}, but with other SQL")
        return ids

    async def approve(self, id: int) -> None:
        """Marks a pin as reviewed, and leaves it in its own scope."""
        async with self._changing(id) as (connection, _, _):
            await connection.execute(_REVIEW, id, self.admin)

    @property
    def _within(self) -> str:
        return json.dumps({"source": self.source} if self.source else {})

    @asynccontextmanager
    async def _changing(self, id: int) -> AsyncIterator[tuple[StoreConnection, Scope, Pin]]:
        async with self.store.connection() as connection, connection.transaction():
            query = f"SELECT {FIELDS}, scope FROM nl2sql.pins WHERE id = $1 AND scope @> $2"
            if not (row := await connection.fetchrow(query, id, self._within)):
                raise _unknown(id)
            yield connection, Scope(**json.loads(row["scope"])), Pin.from_row(row)

    async def _read(self, query: str, *arguments: object) -> list[PinRecord]:
        async with self.store.connection() as connection:
            return [json.loads(row[0]) for row in await connection.fetch(query, *arguments)]


def _question_key(pin: PinRecord) -> tuple[str, str, str]:
    return pin["scope"]["source"], pin["scope"]["database"], canonical(pin["question"])


def _is_similar(question: str, published: str) -> bool:
    """False for the same question, which the published answer takes over, and for a follow-up."""
    if canonical(question) == canonical(published) or "; then " in question:
        return False
    marks = [set(_CHANGES_MEANING(text.lower())) for text in (question, published)]
    return marks[0] == marks[1] and overlap(question, published) >= LEAST_SIMILARITY


def _not_in_use(id: int) -> Nl2sqlError:
    hint = f"See nl2sql pins show {id}."
    return Nl2sqlError(f"pin {id} is not in use", hint=hint, sqlstate="55000")


def _unknown(id: int) -> Nl2sqlError:
    return Nl2sqlError(
        f"there is no pin {id}",
        hint="Use the home or [store] url of the proxy that made it.",
        sqlstate="02000",
    )
