"""The judgements and incidents of one source, which its replicas share."""

from __future__ import annotations

import json
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

from nl2sql_catalog.store.store import Store
from nl2sql_lab.drift import NO_ANSWER, NO_GRADES, Judgement, has_dropped, has_recovered
from nl2sql_proxy.config.settings import DriftOptions

if TYPE_CHECKING:
    from nl2sql_catalog.store.store import StoreConnection

KEPT_BEYOND_WINDOW = 200
INCIDENTS_SHOWN = 20
_OWN = "FROM nl2sql_live.judgements WHERE source = $1"
_CLOSE = (
    "UPDATE nl2sql_live.incidents SET closed_at = now() WHERE source = $1 AND closed_at IS NULL"
)
_FAILURE = "FROM nl2sql_live.judge_failures WHERE source = $1"
_FAILED = """INSERT INTO nl2sql_live.judge_failures (source, reason) VALUES ($1, $2)
ON CONFLICT (source) DO UPDATE SET reason = $2"""
_LOCK = "SELECT pg_advisory_xact_lock(hashtext('drift ' || $1))"


@dataclass(frozen=True)
class Scores:
    """The first ones are the baseline, and stay so until it is reset."""

    store: Store
    source: str
    options: DriftOptions

    async def add(self, audit_id: str, judgement: Judgement) -> bool:
        """Stores a judgement, and returns whether an incident began with it."""
        source, options = self.source, self.options
        async with self.store.connection() as connection, connection.transaction():
            await connection.execute(_LOCK, source)
            if judgement.weakness == NO_GRADES:
                await connection.execute(_FAILED, source, "it gives no grades")
            elif judgement != NO_ANSWER:  # That score is given without the judge.
                await connection.execute(f"DELETE {_FAILURE}", source)
            is_learning = (
                await connection.fetchval(f"SELECT count(*) {_OWN}", source) < options.baseline
            )
            if is_learning and judgement.weakness == NO_GRADES:
                return False  # No later score could fall below such a baseline.
            await connection.execute(
                """INSERT INTO nl2sql_live.judgements (source, audit_id, score, weakness)
                VALUES ($1, $2, $3, $4)""",
                source,
                audit_id,
                judgement.score,
                judgement.weakness,
            )
            await connection.execute(
                f"""DELETE {_OWN} AND id > (SELECT id {_OWN} ORDER BY id OFFSET $2 LIMIT 1)
                AND id < (SELECT id {_OWN} ORDER BY id DESC OFFSET $3 LIMIT 1)""",
                source,
                options.baseline,
                options.window + KEPT_BEYOND_WINDOW,
            )
            baseline, recent = self._split([row["score"] for row in await self._all(connection)])
            if recent and has_recovered(baseline, recent, options.drop):
                await connection.execute(_CLOSE, source)
            if not (recent and has_dropped(baseline, recent, options.drop)):
                return False
            opened = await connection.fetchval(
                """INSERT INTO nl2sql_live.incidents (source, baseline, recent)
                VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id""",
                source,
                fmean(baseline),
                fmean(recent),
            )
        return opened is not None

    async def judge_failed(self, reason: str) -> None:
        async with self.store.connection() as connection:
            await connection.execute(_FAILED, self.source, reason)

    async def reset(self) -> None:
        async with self.store.connection() as connection, connection.transaction():
            for statement in (_LOCK, f"DELETE {_OWN}", _CLOSE):
                await connection.execute(statement, self.source)

    async def status(self) -> dict[str, Any]:
        async with self.store.connection() as connection:
            judgements = await self._all(connection)
            failure = await connection.fetchrow(f"SELECT since, reason {_FAILURE}", self.source)
            incidents = await connection.fetch(
                """SELECT to_json(incidents) FROM nl2sql_live.incidents WHERE source = $1
                ORDER BY opened_at DESC LIMIT $2""",
                self.source,
                INCIDENTS_SHOWN,
            )
        baseline, recent = self._split([row["score"] for row in judgements])
        return {
            "enabled": self.options.enabled,
            "judge_failure": failure and dict(failure),
            "baseline": fmean(baseline) if len(baseline) == self.options.baseline else None,
            "recent": fmean(recent) if recent else None,
            "needed": max(0, self.options.baseline + self.options.window - len(judgements)),
            "judgements": judgements[-KEPT_BEYOND_WINDOW:],
            "incidents": [json.loads(row[0]) for row in incidents],
        }

    def _split(self, scores: list[float]) -> tuple[list[float], list[float]]:
        """Returns the baseline and the recent scores, which count once they fill the window."""
        size, window = self.options.baseline, self.options.window
        return scores[:size], scores[-window:] if len(scores) >= size + window else []

    async def _all(self, connection: StoreConnection) -> list[dict[str, Any]]:
        query = f"SELECT audit_id, judged_at, score, weakness {_OWN} ORDER BY id"
        return list(map(dict, await connection.fetch(query, self.source)))
