"""What an admin sees of one source's audit records: the latest, the failures, and the cost."""

import json
from dataclasses import dataclass, replace
from typing import Any

from nl2sql_catalog.store.store import Store
from nl2sql_engine.audit.search import AuditFilter, latest_records
from nl2sql_engine.options import AuditOptions

Row = dict[str, Any]

MOST_LOGINS = 100
_CATEGORIES = {
    "NL001": "unanswerable",
    "NL002": "unavailable",
    "25006": "not_read_only",
    "42501": "not_permitted",
    "54000": "over_limit",
    "57014": "cancelled",
    "55P03": "cancelled",
    "22023": "bad_input",
    "XX000": "internal_error",
}
_LATELY = "FROM nl2sql.audit WHERE source = $1 AND asked_at > now() - make_interval(days => $2)"
_TOTALS = """count(*) AS questions, count(sqlstate) AS failures,
    sum(prompt_tokens) AS prompt_tokens, sum(reply_tokens) AS reply_tokens,
    sum(cached_tokens) AS cached_tokens, sum(judge_tokens) AS judge_tokens, sum(cost) AS cost,
    coalesce(sum(prompt_tokens) FILTER (WHERE cost IS NULL), 0) AS unpriced_prompt,
    coalesce(sum(reply_tokens) FILTER (WHERE cost IS NULL), 0) AS unpriced_reply"""


def category(sqlstate: str) -> str:
    return _CATEGORIES.get(sqlstate, "database_error")


@dataclass(frozen=True)
class Usage:
    """The reports on one source's audit records that the console shows."""

    store: Store
    source: str
    options: AuditOptions

    async def history(self, count: int, wanted: AuditFilter, offset: int) -> list[Row]:
        """Returns the newest records that pass a filter, each with its failure's category."""
        rows = await latest_records(self.store, replace(wanted, source=self.source), count, offset)
        return [row | {"category": row["sqlstate"] and category(row["sqlstate"])} for row in rows]

    async def failures(self, days: int) -> dict[str, int]:
        counts: dict[str, int] = {}
        query = f"SELECT sqlstate, count(*) {_LATELY} AND sqlstate IS NOT NULL GROUP BY 1"
        for row in await self._read(query, days):
            name = category(row["sqlstate"])
            counts[name] = counts.get(name, 0) + row["count"]
        return dict(sorted(counts.items(), key=lambda pair: -pair[1]))

    async def by_day(self, days: int) -> list[Row]:
        day = "(asked_at AT TIME ZONE 'UTC')::date"
        return await self._priced(f"{day} AS name, {_TOTALS} {_LATELY} GROUP BY 1 ORDER BY 1", days)

    async def by_login(self, days: int) -> list[Row]:
        order = f"ORDER BY sum(prompt_tokens + reply_tokens) DESC, 1 LIMIT {MOST_LOGINS}"
        return await self._priced(f"login AS name, {_TOTALS} {_LATELY} GROUP BY 1 {order}", days)

    async def tokens_today(self) -> dict[str, int]:
        """Returns each login's tokens since midnight in UTC, with the judge's under no name."""
        rows = await self._read(
            """SELECT login, sum(prompt_tokens + reply_tokens) AS own, sum(judge_tokens) AS judge
            FROM nl2sql.audit WHERE source = $1 AND prompt_tokens > 0
            AND asked_at >= date_trunc('day', now(), 'UTC') GROUP BY 1 ORDER BY 2 DESC"""
        )
        return {row["login"]: row["own"] for row in rows} | {"": sum(r["judge"] for r in rows)}

    async def _priced(self, selection: str, days: int) -> list[Row]:
        """Adds today's prices for the records that were written while none were set."""
        rows = await self._read(f"SELECT {selection}", days)
        prompt, reply = self.options.prompt_price or 0, self.options.reply_price or 0
        for row in rows:
            if prompt or reply:
                unpriced = row["unpriced_prompt"] * prompt + row["unpriced_reply"] * reply
                row["cost"] = (row["cost"] or 0) + unpriced / 1_000_000
        return rows

    async def _read(self, query: str, *arguments: object) -> list[Row]:
        async with self.store.connection(is_bulk=True) as connection:
            query = f"SELECT to_json(found) FROM ({query}) found"
            return [
                json.loads(r[0]) for r in await connection.fetch(query, self.source, *arguments)
            ]
