"""Reads the system catalogs on a caller's connection."""

from collections.abc import Sequence

from nl2sql_engine.caller import Caller, Rows

# A caller's own functions and operators could otherwise forge the answers.
_CATALOG_ONLY = (
    "SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', true), "
    "pg_catalog.set_config('jit', 'off', true)"
)


async def read_catalog(caller: Caller, *queries: str) -> Sequence[Rows]:
    return (await caller.run(_CATALOG_ONLY, *queries))[1:]
