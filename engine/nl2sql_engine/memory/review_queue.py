"""The pins that need an admin's attention."""

import json
from typing import Any, Literal

from nl2sql_catalog.store.store import Store
from nl2sql_engine.memory.broken_pins import BROKEN
from nl2sql_engine.memory.pin_admin import HIDDEN_COLUMNS
from nl2sql_engine.memory.pins import REPORTED, VERIFIED

Reason = Literal["flagged", "broken", "taught", "drift", "often"]

OFTEN, LATELY_DAYS = 5, 30
_WAITING = f"""WITH asked AS (
    SELECT pin, count(*) AS times FROM nl2sql.audit
    WHERE source = $1 AND asked_at > now() - interval '{LATELY_DAYS} days' GROUP BY pin
), judged AS (
    SELECT id, pinned_at, coalesce(times, 0) AS times, CASE
        WHEN flag LIKE '{REPORTED}%' AND reviewed_by = '' THEN 'flagged'
        WHEN retired_at IS NOT NULL THEN NULL
        WHEN strpos(flag, '{BROKEN}') > 0 THEN 'broken'
        WHEN flag <> '' THEN 'flagged'
        WHEN reviewed_by <> '' THEN NULL
        WHEN origin = 'taught' THEN 'taught'
        WHEN {VERIFIED} THEN NULL
        WHEN origin = 'model' AND EXISTS (
            SELECT FROM nl2sql_live.incidents
            WHERE source = $1 AND pinned_at BETWEEN opened_at AND coalesce(closed_at, 'infinity')
        ) THEN 'drift'
        WHEN times >= {OFTEN} THEN 'often'
    END AS reason
    FROM nl2sql.pins LEFT JOIN asked ON pin = id WHERE scope ->> 'source' = $1
), page AS (
    SELECT *, row_number() OVER (ORDER BY
        array_position('{{flagged,broken,taught,drift,often}}', reason), times DESC, pinned_at DESC
    ) AS place
    FROM judged WHERE reason = coalesce($2, reason) ORDER BY place LIMIT $3 OFFSET $4
)
SELECT (SELECT json_object_agg(reason, count) FROM (
            SELECT reason, count(*) FROM judged WHERE reason IS NOT NULL GROUP BY 1) counts),
       (SELECT json_agg(to_jsonb(pins) - {HIDDEN_COLUMNS}
            || jsonb_build_object('reason', reason, 'times_asked', times) ORDER BY place)
        FROM page JOIN nl2sql.pins USING (id))"""


async def waiting_pins(
    store: Store, source: str, reason: Reason | None, count: int, offset: int
) -> tuple[dict[str, int], list[dict[str, Any]]]:
    """Returns how many wait for each reason, and some of them, the most urgent first."""
    async with store.connection() as connection:
        ((counts, pins),) = await connection.fetch(_WAITING, source, reason, count, offset)
    return json.loads(counts or "{}"), json.loads(pins or "[]")
