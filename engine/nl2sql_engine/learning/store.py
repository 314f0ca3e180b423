"""Keeps what was distilled from queries in the store, where all replicas find it."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from pydantic import TypeAdapter

from nl2sql_catalog.store.store import Store
from nl2sql_engine.learning.observation import Finding, Observations
from nl2sql_engine.learning.shapes import MOST_SHAPES, MOST_SHAPES_A_LOGIN
from nl2sql_engine.learning.tally import Studied, tally

HALF_LIFE_DAYS = 60
KEPT = timedelta(days=180)
PARAMETERS_REMEMBERED = timedelta(days=30)
"""After this a shape is judged anew, so that a changed convention is not a parameter for ever."""
MOST_SHARE_OF_TIME = 0.05
"""Counting many shapes is slow, so it is repeated only this often."""
QUICK_SECONDS = 0.5

_FINDINGS = TypeAdapter(list[Finding])
_OURS = "source = $1 AND database = $2"
_REVISION = f"""SELECT count(*), max(last_seen), sum(last_seen - first_seen), current_date
    FROM nl2sql.shapes WHERE {_OURS}"""
_ALL = f"""SELECT shape, login, findings, extract(day FROM now() - last_seen)::int
    FROM nl2sql.shapes WHERE {_OURS} AND last_seen > now() - $3::interval ORDER BY shape, login"""
_FIXED = f"""SELECT shape, login, fixed FROM nl2sql.shapes
    WHERE {_OURS} AND shape = ANY($3) AND first_seen > now() - $4::interval"""
_SAVE = """INSERT INTO nl2sql.shapes AS old (source, database, shape, login, fixed, findings)
    VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (source, database, shape, login) DO UPDATE
    SET fixed = $5, findings = $6, last_seen = clock_timestamp(),
        first_seen = CASE WHEN old.first_seen > now() - $7::interval THEN old.first_seen
                          ELSE now() END"""
# Each login's newest shapes go first, so that one login's flood pushes out only its own.
_PRUNE = f"""DELETE FROM nl2sql.shapes WHERE {_OURS} AND (shape, login) NOT IN (
    SELECT shape, login FROM (
        SELECT shape, login, row_number() OVER (PARTITION BY login ORDER BY last_seen DESC) AS place
        FROM nl2sql.shapes WHERE {_OURS} AND last_seen > now() - $3::interval) ranked
    WHERE place <= {MOST_SHAPES_A_LOGIN} ORDER BY place LIMIT {MOST_SHAPES})"""
_GENERATED = f"""SELECT sql, asked_at FROM nl2sql.audit
    WHERE {_OURS} AND sql IS NOT NULL AND question <> '(SQL)' AND asked_at > $3
    UNION ALL SELECT sql, pinned_at FROM nl2sql.pins
    WHERE scope @> jsonb_build_object('source', $1::text, 'database', $2::text)
      AND origin IN ('model', 'paraphrase') AND pinned_at > $3"""


@dataclass(frozen=True)
class _Counted:
    revision: tuple[Any, ...]
    observations: Observations
    good_until: float


class ObservationStore:
    """The store's studied queries for one source, with their observations held in memory."""

    def __init__(self, store: Store, source: str) -> None:
        self._store = store
        self._source = source
        self._counted: dict[str, _Counted] = {}
        self._counting = asyncio.Lock()

    async def current(self, database: str) -> Observations:
        async with self._store.connection() as connection:
            revision = tuple(await connection.fetchrow(_REVISION, self._source, database) or ())
        if not revision[0]:
            return Observations()
        async with self._counting:
            known, began = self._counted.get(database), time.monotonic()
            if known and (known.revision == revision or began < known.good_until):
                return known.observations
            async with self._store.connection(is_bulk=True) as connection:
                rows = await connection.fetch(_ALL, self._source, database, KEPT)
            observations = await asyncio.to_thread(lambda: tally(map(_studied, rows)))
            seconds = time.monotonic() - began
            good_until = began + seconds / MOST_SHARE_OF_TIME if seconds > QUICK_SECONDS else 0
            self._counted[database] = _Counted(revision, observations, good_until)
            return observations

    async def fixed_conditions(
        self, database: str, shapes: Collection[str]
    ) -> dict[tuple[str, str], list[str]]:
        """Returns, by shape and login, the conditions that every run so far has had."""
        async with self._store.connection(is_bulk=True) as connection:
            arguments = self._source, database, list(shapes), PARAMETERS_REMEMBERED
            rows = await connection.fetch(_FIXED, *arguments)
        return {(shape, login): json.loads(fixed) for shape, login, fixed in rows}

    async def generated(self, database: str, since: datetime) -> list[tuple[str, datetime]]:
        """Returns the SQL that a model wrote, each with the time of its latest use."""
        query = f"SELECT sql, max(asked_at) FROM ({_GENERATED}) every GROUP BY sql"
        async with self._store.connection(is_bulk=True) as connection:
            rows = await connection.fetch(query, self._source, database, since)
        return [(sql, when) for sql, when in rows]

    async def save(self, database: str, queries: Sequence[tuple[Studied, list[str]]]) -> None:
        """Stores studied queries, each with its fixed conditions."""
        ours = self._source, database
        async with self._store.connection(is_bulk=True) as connection, connection.transaction():
            await connection.execute(
                "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))", *ours
            )
            rows = await connection.fetch(f"SELECT id FROM nl2sql.forgotten WHERE {_OURS}", *ours)
            forgotten = {id for (id,) in rows}
            values = (
                (q.shape, q.login, json.dumps(fixed), _dumped(q.findings, forgotten))
                for q, fixed in queries
            )
            await connection.executemany(
                _SAVE, [(*ours, *v, PARAMETERS_REMEMBERED) for v in values]
            )
            await connection.execute(_PRUNE, *ours, KEPT)

    async def forget(self, database: str, id: str) -> None:
        """Drops one observation, and keeps it from being learnt again."""
        ours = self._source, database
        async with self._store.connection(is_bulk=True) as connection, connection.transaction():
            await connection.execute(
                "SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))", *ours
            )
            await connection.execute(
                "INSERT INTO nl2sql.forgotten VALUES ($1, $2, $3) ON CONFLICT DO NOTHING", *ours, id
            )
            queries = map(_studied, await connection.fetch(_ALL, *ours, KEPT))
            # The moved time changes the revision, so that running proxies count again.
            await connection.executemany(
                f"""UPDATE nl2sql.shapes SET findings = $5, last_seen = last_seen + '1 ms'
                WHERE {_OURS} AND shape = $3 AND login = $4""",
                [
                    (*ours, q.shape, q.login, _dumped(q.findings, {id}))
                    for q in queries
                    if id in q.by_id
                ],
            )

    async def forget_all(self, database: str) -> None:
        async with self._store.connection(is_bulk=True) as connection, connection.transaction():
            for table in ("shapes", "forgotten"):
                query = f"DELETE FROM nl2sql.{table} WHERE {_OURS}"
                await connection.execute(query, self._source, database)


def _studied(row: Any) -> Studied:
    shape, login, findings, days = row
    return Studied(shape, login, _FINDINGS.validate_json(findings), 0.5 ** (days / HALF_LIFE_DAYS))


def _dumped(findings: Sequence[Finding], forgotten: Collection[str]) -> str:
    kept = [
        replace(finding, filters=tuple(f for f in finding.filters if f.id not in forgotten))
        for finding in findings
        if finding.id not in forgotten
    ]
    return _FINDINGS.dump_json(kept, exclude_defaults=True).decode()
