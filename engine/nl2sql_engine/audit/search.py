"""Finds records in the audit log."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nl2sql_catalog.store.store import Store


@dataclass(frozen=True, kw_only=True)
class AuditFilter:
    """The tests that a record must pass. A field that is None or empty tests nothing."""

    source: str | None = None
    id: str | None = None
    login: str | None = None
    database: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    failed: bool | None = None
    outcome: str | None = None
    text: str = ""
    """Part of the id, the login, the question or the SQL."""

    def where(self) -> tuple[str, list[object]]:
        """Returns a condition with its arguments. It has only the tests in use, for the planner."""
        tests = {
            "source = {}": self.source,
            "id = {}": self.id,
            "login = {}": self.login,
            "database = {}": self.database,
            "asked_at >= {}": self.since,
            "asked_at < {}": self.until,
            "outcome = {}": self.outcome,
            "(sqlstate IS NOT NULL) = {}": self.failed,
            "strpos(lower(concat_ws(' ', id, login, question, sql)), lower({})) > 0": self.text,
        }
        used = {test: value for test, value in tests.items() if value not in (None, "")}
        conditions = [test.format(f"${number}") for number, test in enumerate(used, 1)]
        return " AND ".join(conditions) or "true", list(used.values())


async def latest_records(
    store: Store, wanted: AuditFilter, count: int, offset: int = 0
) -> list[dict[str, Any]]:
    """Returns the newest first."""
    condition, arguments = wanted.where()
    async with store.connection(is_bulk=True) as connection:
        rows = await connection.fetch(
            f"""SELECT to_json(found) FROM (SELECT * FROM nl2sql.audit WHERE {condition}
                ORDER BY asked_at DESC, id DESC LIMIT {count:d} OFFSET {offset:d}) found""",
            *arguments,
        )
    return [json.loads(row[0]) for row in rows]
