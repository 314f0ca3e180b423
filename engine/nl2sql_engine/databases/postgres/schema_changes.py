"""Keeps a change of the schema from coming between the guard's look at it and a query's run."""

import asyncio

from nl2sql_catalog.databases.postgres.quoting import identifier, literal
from nl2sql_catalog.databases.postgres.source import PostgresSource
from nl2sql_catalog.errors import Nl2sqlError, QueryError, Unavailable
from nl2sql_engine.caller import HAS_FIXED_SNAPSHOT, Caller
from nl2sql_engine.databases.policy import Policy
from nl2sql_engine.databases.postgres import allowed, extensions
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.databases.postgres.guard import inspect
from nl2sql_engine.databases.postgres.names import other_functions
from nl2sql_engine.databases.postgres.overloads import overloads_query
from nl2sql_engine.databases.postgres.relations import relations_query

COMPARISON_SECONDS = 5
"""Behind a pooler, the second connection may be waiting for the caller's own."""


async def has_fixed_snapshot(caller: Caller, *, locking: str = "") -> bool:
    """True above READ COMMITTED. It first waits for any migration of the tables in `locking`.

    As a verdict's first check, this also holds off a new migration until that query has run.
    """
    tables = inspect(locking, hand_written=True).tables if locking else []
    if names := sorted({identifier(*filter(None, (t.schema, t.name))) for t in tables}):
        # Unlike LOCK, a CTE that nothing reads needs no privilege, and it is not planned.
        reads = " UNION ALL ".join(f"SELECT FROM ONLY {name}" for name in names)
        try:
            (rows,) = await caller.run(f"WITH nl2sql_locks AS ({reads}) {HAS_FIXED_SNAPSHOT}")
            return bool(rows)
        except Nl2sqlError as error:
            if not error.sqlstate.startswith("42"):  # A bad name gets its error later.
                raise
    return bool((await caller.run(HAS_FIXED_SNAPSHOT))[0])


async def require_current_catalog(
    sql: str, caller: Caller, policy: Policy | None, catalog_login: PostgresSource | None
) -> None:
    """Refuses a query if what its names mean has changed since the caller's snapshot.

    Above READ COMMITTED the guard reads the catalog as it was then, but the server runs the query
    on the catalog as it is now. Only another connection can show that.
    """
    if not (queries := [f"SELECT r::text FROM ({q}) r ORDER BY 1" for q in _meanings(sql, policy)]):
        return
    assert catalog_login
    then = [[text for (text,) in rows] for rows in await read_catalog(caller, *queries)]
    try:
        async with asyncio.timeout(COMPARISON_SECONDS), catalog_login.open(caller.database) as new:
            now = [[text for (text,) in await new.read_as_text(query)] for query in queries]
    except TimeoutError:
        raise Unavailable(
            "above READ COMMITTED the guard needs a second connection, and got none in time",
            hint="Use READ COMMITTED, or give the login of nl2sql's URL a pool of its own.",
        ) from None
    if then != now:
        raise QueryError(
            "a table, view or function of this query has changed since the transaction began",
            hint="Roll back, and run the transaction again.",
            sqlstate="40001",
        )


def _meanings(sql: str, policy: Policy | None) -> list[str]:
    """Returns queries for what the names in the SQL mean. Any login gets the same answers."""
    uses = inspect(sql, hand_written=True)
    queries = [query] if (query := overloads_query(uses)) else []
    if calls := other_functions(uses, allowed.FUNCTIONS):
        queries.append(extensions.owners_query({call.name for call in calls}))
    # The policy has given a schema to each table that the caller named.
    tables = {(table.schema, table.name) for table in uses.tables if table.schema}
    if policy and tables:
        found = relations_query({name for _, name in tables}, policy.named_tables, role="'public'")
        meant = ", ".join(f"({literal(schema)}, {literal(name)})" for schema, name in tables)
        queries.append(f"SELECT * FROM ({found}) found WHERE (nspname, relname) IN ({meant})")
    return queries
