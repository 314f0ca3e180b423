"""Keeps a change of the schema from coming between the guard's look at it and a query's run."""

from nl2sql_catalog.databases.postgres.quoting import identifier
from nl2sql_catalog.databases.postgres.source import PostgresSource
from nl2sql_catalog.errors import Nl2sqlError, QueryError
from nl2sql_engine.caller import HAS_FIXED_SNAPSHOT, Caller
from nl2sql_engine.databases.policy import Policy
from nl2sql_engine.databases.postgres import allowed, extensions
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.databases.postgres.guard import inspect
from nl2sql_engine.databases.postgres.names import other_functions
from nl2sql_engine.databases.postgres.overloads import overloads_query
from nl2sql_engine.databases.postgres.relations import namesakes_query, relations_query


async def lock_tables(sql: str, caller: Caller) -> None:
    """Waits for any migration of the query's tables, which the query itself would wait for.

    As a verdict's first check, this also holds off a new migration until the query has run.
    """
    tables = inspect(sql, hand_written=True).tables
    names = sorted({identifier(*filter(None, (table.schema, table.name))) for table in tables})
    if not names:
        return
    # Unlike LOCK, a CTE that nothing reads needs no privilege, and it is not planned.
    reads = " UNION ALL ".join(f"SELECT FROM ONLY {name}" for name in names)
    try:
        await caller.run(f"WITH nl2sql_locks AS ({reads}) SELECT WHERE false")
    except Nl2sqlError as error:
        if not error.sqlstate.startswith("42"):  # The policy has its own words for a bad name.
            raise


async def require_current_catalog(
    sql: str, caller: Caller, policy: Policy | None, catalog_login: PostgresSource | None
) -> None:
    """Refuses a guarded query if what its names mean has changed since the transaction began.

    Above READ COMMITTED the guard reads the catalog as it was then, but the server runs the query
    on the catalog as it is now. Only another connection can show that.
    """
    if not (await caller.run(HAS_FIXED_SNAPSHOT))[0]:
        return
    if not (queries := [f"SELECT r::text FROM ({q}) r ORDER BY 1" for q in _meanings(sql, policy)]):
        return
    assert catalog_login
    then = [[text for (text,) in rows] for rows in await read_catalog(caller, *queries)]
    async with catalog_login.open(caller.database) as reader:
        now = [[text for (text,) in await reader.read_as_text(query)] for query in queries]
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
    if policy and uses.tables:
        names, named = {table.name for table in uses.tables}, policy.named_tables
        queries += [relations_query(names, named, role="'public'"), namesakes_query(named)]
    return queries
