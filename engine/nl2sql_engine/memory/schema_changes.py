"""Keeps a pin through a passing change of the schema, and goes back to it after a longer one."""

from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Unanswerable
from nl2sql_engine.caller import Scope
from nl2sql_engine.databases.dialect import CallerSession
from nl2sql_engine.memory.pins import FIELDS, Pin, PinStore
from nl2sql_engine.question import canonical

DAYS_TO_GO_BACK = 7
# After this many times `replace_after`, the table may have come and gone again unseen.
WAITS_BEFORE_STARTING_OVER = 10

_MARK = """UPDATE nl2sql.pins SET broken_since = CASE
    WHEN extract(epoch FROM clock_timestamp() - broken_since) < $2::float8 THEN broken_since
    ELSE clock_timestamp() END
WHERE id = $1 RETURNING extract(epoch FROM clock_timestamp() - broken_since)::float8"""
_UNMARK = "UPDATE nl2sql.pins SET broken_since = NULL WHERE id = $1"
_ORIGINAL = f"""SELECT {FIELDS} FROM (
    SELECT * FROM nl2sql.pins WHERE key = $1 AND NOT stands_in ORDER BY pinned_at DESC LIMIT 1
) latest WHERE retired_at > now() - interval '{DAYS_TO_GO_BACK} days'"""


@dataclass(frozen=True)
class SchemaChanges:
    """The record of pins whose tables have gone."""

    pins: PinStore
    replace_after: float

    async def require_lasting(self, pin: Pin, cause: str) -> None:
        """Raises until the pin's table has been missing for long enough.

        New SQL written at once would read whatever stands in, such as a backup copy.
        """
        longest_gap = WAITS_BEFORE_STARTING_OVER * self.replace_after
        async with self.pins.store.connection() as connection:
            seconds = await connection.fetchval(_MARK, pin.id, longest_gap)
        if seconds < self.replace_after:
            raise Unanswerable(
                f"a table of the SQL pinned to this question is missing: {cause}",
                hint=f"Ask again in {self.replace_after - seconds:.0f} seconds to get new SQL. "
                "To get it now: SELECT nl2sql_forget('...')",
            )

    async def mark_whole(self, pin: Pin) -> None:
        if pin.broken_since:
            async with self.pins.store.connection() as connection:
                await connection.execute(_UNMARK, pin.id)

    async def original(self, stand_in: Pin, session: CallerSession) -> Pin | None:
        """Returns the pin that this one stands in for, if all its tables are there."""
        async with self.pins.store.connection() as connection:
            row = await connection.fetchrow(_ORIGINAL, _key(session.scope, stand_in))
        if row is None:
            return None
        pin = replace(Pin.from_row(row), id=0, broken_since=None)
        access = await session.access({table.name for table in pin.tables})
        return pin if all(table in access for table in pin.tables) else None


def _key(scope: Scope, pin: Pin) -> str:
    return scope.key(canonical(pin.question))
