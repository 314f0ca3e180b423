"""Settles which tables and functions the names in guarded SQL mean.

Tables get their schema, so that no temporary table, search path or enclosing CTE can capture them.
"""

from collections.abc import Collection, Sequence

from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.postgres.guard import Name, UsedNames, is_system_schema
from nl2sql_engine.databases.postgres.spelling import spell_name
from nl2sql_engine.databases.refusals import catalog_off_limits, function_not_allowed, unknown_table

Insertions = list[tuple[int, str]]
CATALOGS = "information_schema.tables and information_schema.columns"


def qualify_tables(
    uses: UsedNames,
    visible: Collection[TableName] | None,
    search_path: Sequence[str],
    schema_views: Collection[str],
) -> Insertions:
    """Finds the schema of each table. If `visible` is None, each must have one already."""
    insertions = []
    for table in uses.tables:
        is_schema_view = table.schema == "information_schema" and table.name in schema_views
        if is_schema_view and not uses.selects_all:
            continue
        schemas = [table.schema] if table.schema else search_path
        found = next((s for s in schemas if visible and (s, table.name) in visible), None)
        if is_system_schema(table.schema or "") or (not found and table.name.startswith("pg_")):
            raise catalog_off_limits(table, CATALOGS)
        if found is None and not (visible is None and table.schema):
            spelled = {t.name.lower(): ".".join(map(spell_name, t)) for t in visible or ()}
            raise unknown_table(table, table.name, spelled)
        if found and not table.schema:
            insertions.append((table.location, f"{spell_name(found)}."))
    return insertions


def other_functions(uses: UsedNames, built_in: Collection[str]) -> list[Name]:
    """Returns the calls that are not of these built-in functions."""
    return [
        function
        for function in uses.functions
        if not (function.name in built_in and function.schema in (None, "pg_catalog"))
        and not (function.schema and str(function) in built_in)
    ]


def qualify_functions(calls: Sequence[Name], admitted: Collection[TableName]) -> Insertions:
    """Refuses the calls of functions that are not admitted, and gives the others their schema."""
    insertions = []
    for call in calls:
        schemas = [s for s, name in admitted if name == call.name and call.schema in (None, s)]
        if not schemas:
            raise function_not_allowed(call)
        if not call.schema:
            insertions.append((call.location, f"{spell_name(schemas[0])}."))
    return insertions
