"""Remembers which SQL answered a question, so that it always does."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from pydantic import TypeAdapter

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import TableName, digest
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.english.paraphrase import gist
from nl2sql_engine.parameters import Parameter, Value
from nl2sql_engine.question import canonical
from nl2sql_engine.templates.wording import anchor, fixed_words, words_and_anchors

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

EVERYONE = "public"
FIELDS = """question, sql, tables, origin, author, published_to, confidence, reading, definitions,
    flag, id, doubts, failed_runs, stands_in, broken_since, parameters, model, basis"""
REPORTED = "reported by "
"""The opening of the flag of an answer that someone has called wrong."""
FORGOT = " forgot it"
FOLLOWED = "the answer that it rested on has changed"
VERIFIED = "origin NOT IN ('model', 'paraphrase')"
_NEWEST_FIRST = "ORDER BY pinned_at DESC, id DESC"
_CURRENT = f"SELECT {FIELDS} FROM nl2sql.pins WHERE retired_at IS NULL"
# Whoever has rejected a wording's answer since does not want another wording's.
_FIND = f"""SELECT * FROM (
    SELECT {FIELDS}, 'own' AS how, pinned_at FROM nl2sql.pins
    WHERE retired_at IS NULL AND key IN ($1, $2)
    UNION ALL SELECT {FIELDS}, 'alike', pinned_at FROM nl2sql.pins
    WHERE retired_at IS NULL AND {VERIFIED} AND lower_gist = $3 AND scope IN ($4, $5)
      AND key NOT IN ($1, $2) AND NOT EXISTS (
        SELECT FROM nl2sql.pins own WHERE own.key = $1 AND own.retired_at > pins.pinned_at
        AND (own.retired_because LIKE '%{FORGOT}' OR own.flag LIKE '{REPORTED}%'))
    UNION ALL SELECT {FIELDS}, 'template', pinned_at FROM nl2sql.pins
    WHERE retired_at IS NULL AND anchor = ANY($6) AND words <@ $7 AND scope IN ($4, $5)
) found {_NEWEST_FIRST}"""


@dataclass(frozen=True)
class Basis:
    """The other question that a model's answer rests on, and whose corrections it follows."""

    question: str
    sql: str = ""
    """For a follow-up, a digest of the SQL that it changed."""
    values: Mapping[str, Value] | None = None
    """For a template that the model picked, the values that it gave."""


_PARAMETERS = TypeAdapter(tuple[Parameter, ...])
_BASIS = TypeAdapter(Basis)


@dataclass(frozen=True)
class Pin:
    """The SQL that is stored for a question in one scope, so that its answer stays the same."""

    question: str
    sql: str
    tables: Sequence[TableName]
    origin: Literal["model", "paraphrase", "taught", "published", "knowledge"] = "model"
    author: str = ""
    published_to: str = ""
    confidence: float | None = None
    reading: str = ""
    definitions: Mapping[str, bool] = field(default_factory=dict)
    """The definitions that bear on the question, each with whether the SQL follows it."""
    flag: str = ""
    """What has changed since it was pinned, for a person to look into."""
    id: int = 0
    """Its number in the store, or 0 if it is not stored."""
    doubts: Sequence[str] = ()
    failed_runs: int | None = None
    """How many of its runs have failed, or None if it needs none to prove itself."""
    stands_in: bool = False
    """True if it took the place of a pin that no longer fitted the schema."""
    broken_since: datetime | None = None
    parameters: Sequence[Parameter] = ()
    """If there are any, it is a template, and `sql` has their placeholders."""
    model: str = ""
    """The model that wrote it, if that is known."""
    basis: Basis | None = None

    @property
    def is_verified(self) -> bool:
        return self.origin not in ("model", "paraphrase")

    @staticmethod
    def from_row(row: Iterable[Any]) -> Pin:
        fields = dict(zip(Pin.__dataclass_fields__, row, strict=False))
        tables = [TableName(*name) for name in json.loads(fields["tables"])]
        fields.update(tables=tables, definitions=json.loads(fields["definitions"]))
        fields["parameters"] = _PARAMETERS.validate_json(fields["parameters"])
        fields["basis"] = fields["basis"] and _BASIS.validate_json(fields["basis"])
        return Pin(**fields | {"doubts": json.loads(fields["doubts"])})


@dataclass(frozen=True)
class Stored:
    """The pins that may answer a question, in its scope or published. The newest come first."""

    own: list[Pin]
    """Those of this very question."""
    alike: list[Pin]
    """The verified ones whose question may be a paraphrase, or differ in letter case."""
    templates: list[Pin]
    """The verified templates whose fixed words the question has."""


def open_to(pins: Iterable[Pin], roles: Collection[str]) -> list[Pin]:
    return [pin for pin in pins if pin.published_to in ("", EVERYONE, *roles)]


class PinStore:
    """The store's table of pins."""

    def __init__(self, store: Store) -> None:
        self.store = store

    async def find(self, scope: Scope, question: str) -> Stored:
        owners, (words, anchors) = (scope, scope.whole_database), words_and_anchors(question)
        keys = [owner.key(canonical(question)) for owner in owners]
        scopes = [owner.json for owner in owners]
        async with self.store.connection() as connection:
            rows = await connection.fetch(
                _FIND, *keys, lower_gist(question), *scopes, anchors, words
            )

        def found(how: str) -> list[Pin]:
            return [Pin.from_row(row) for row in rows if row["how"] == how]

        return Stored(found("own"), found("alike"), found("template"))

    async def verified_for(self, scope: Scope, most: int) -> list[Pin]:
        """Returns the newest verified pins in a scope, and of those published to any role."""
        return await self._fetch(
            f"{_CURRENT} AND {VERIFIED} AND scope IN ($1, $2) {_NEWEST_FIRST} LIMIT {most}",
            scope.json,
            scope.whole_database.json,
        )

    async def verified_anywhere(self, database: Scope) -> list[Pin]:
        """Returns the verified pins of all the scopes in a database, but no templates."""
        return await self._fetch(
            f"{_CURRENT} AND {VERIFIED} AND parameters = '[]' AND scope @> $1 {_NEWEST_FIRST}",
            database.json,
        )

    async def paraphrases(self, scope: Scope, question: str) -> list[Pin]:
        """Returns the pins of questions with the same gist.

        A question that has had a pin gets none, since whoever dropped that wants other SQL.
        """
        return await self._fetch(
            f"""{_CURRENT} AND gist = $1 AND (scope = $2 OR scope = $3)
            AND NOT EXISTS (
                SELECT FROM nl2sql.pins WHERE key = $4 AND retired_because <> '{FOLLOWED}')
            {_NEWEST_FIRST}""",
            digest(gist(question)),
            scope.json,
            scope.whole_database.json,
            scope.key(canonical(question)),
        )

    async def pin(self, scope: Scope, new: Pin, stale: tuple[Pin, str] | None) -> Pin:
        """Stores a pin, and returns the one now in force: of two that race, the first.

        `stale` is a pin to retire in its favour, with the reason.
        """
        async with self.store.connection() as connection, connection.transaction():
            current = await locked(connection, scope, new.question)
            if current and stale and current.id == stale[0].id:
                await retire(connection, current, stale[1])
            elif current:
                return current
            return await insert(connection, scope, new)

    async def replace(self, scope: Scope, new: Pin, why: str, seen: int | None = None) -> Pin:
        """Makes it the current pin, unless one has been verified after the pin `seen`."""
        async with self.store.connection() as connection, connection.transaction():
            current = await locked(connection, scope, new.question)
            if seen is not None and current and current.is_verified and current.id > seen:
                raise newer_correction()
            return await put(connection, scope, new, why)

    async def retire(self, pin: Pin, why: str) -> None:
        async with self.store.connection() as connection:
            await retire(connection, pin, why)

    async def forget(self, scope: Scope, question: str, why: str) -> bool:
        async with self.store.connection() as connection, connection.transaction():
            if current := await locked(connection, scope, question):
                await retire(connection, current, why)
        return current is not None

    async def _fetch(self, query: str, *arguments: str) -> list[Pin]:
        async with self.store.connection() as connection:
            return [Pin.from_row(row) for row in await connection.fetch(query, *arguments)]


def newer_correction() -> Nl2sqlError:
    return Nl2sqlError(
        "this question has been given a verified answer since you saw it",
        hint="Ask again, and correct that answer if it is wrong too.",
        sqlstate="55000",
    )


@lru_cache(maxsize=1000)
def lower_gist(question: str) -> str:
    return digest(gist(question.lower()))


async def locked(
    connection: StoreConnection, scope: Scope, question: str, published_to: str = ""
) -> Pin | None:
    """Returns the current pin, which nobody else can change until the transaction ends."""
    # One lock a scope, since an import would otherwise hold one for each of its examples.
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", scope.json)
    row = await connection.fetchrow(
        f"{_CURRENT} AND key = $1 AND published_to = $2",
        scope.key(canonical(question)),
        published_to,
    )
    return Pin.from_row(row) if row else None


async def put(connection: StoreConnection, scope: Scope, new: Pin, why: str) -> Pin:
    """Makes it the current pin. `why` goes on the record of the one that it replaces."""
    current = await locked(connection, scope, new.question, new.published_to)
    content = attrgetter("sql", "origin", "definitions", "parameters")
    if current and content(current) == content(new) and not current.flag:
        query = "UPDATE nl2sql.pins SET lower_gist = $2 WHERE id = $1 AND lower_gist IS NULL"
        await connection.execute(query, current.id, lower_gist(current.question))
        return current
    if current:
        await retire(connection, current, why, is_outdated=current.sql != new.sql)
    return await insert(connection, scope, new)


async def retire(
    connection: StoreConnection, pin: Pin, why: str, *, is_outdated: bool = True
) -> None:
    """Takes a pin out of use but keeps it as history, and so too its copies for paraphrases."""
    await connection.execute(
        """WITH old AS (
            UPDATE nl2sql.pins SET retired_at = clock_timestamp(), retired_because = $2
            WHERE id = $1 AND retired_at IS NULL RETURNING *)
        UPDATE nl2sql.pins copy SET retired_at = clock_timestamp(), retired_because = $4
        FROM old
        WHERE $3 AND copy.retired_at IS NULL AND copy.origin = 'paraphrase' AND copy.id <> old.id
          AND copy.sql = old.sql AND (copy.gist = old.gist OR copy.lower_gist = old.lower_gist)
          AND (copy.scope = old.scope OR old.published_to <> '' AND copy.scope @> old.scope)""",
        pin.id,
        why,
        is_outdated,
        FOLLOWED,
    )


async def insert(connection: StoreConnection, scope: Scope, pin: Pin) -> Pin:
    is_matched = pin.parameters and pin.is_verified
    (row,) = await connection.fetch(
        f"""INSERT INTO nl2sql.pins (key, scope, gist, question, sql, tables, origin, author,
            published_to, confidence, reading, definitions, flag, doubts, failed_runs, stands_in,
            parameters, words, anchor, lower_gist, model, basis, pinned_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16,
            $17, $18, $19, $20, $21, $22, clock_timestamp())
        RETURNING {FIELDS}""",
        scope.key(canonical(pin.question)),
        scope.json,
        digest(gist(pin.question)),
        pin.question,
        pin.sql,
        json.dumps(pin.tables),
        pin.origin,
        pin.author,
        pin.published_to,
        pin.confidence,
        pin.reading,
        json.dumps(pin.definitions),
        pin.flag,
        json.dumps(pin.doubts),
        pin.failed_runs,
        pin.stands_in,
        _PARAMETERS.dump_json(tuple(pin.parameters)).decode(),
        fixed_words(pin.question) if is_matched else None,
        anchor(pin.question) if is_matched else None,
        lower_gist(pin.question),
        pin.model,
        pin.basis and _BASIS.dump_json(pin.basis).decode(),
    )
    return Pin.from_row(row)
