"""Settles which tables and functions the names in guarded SQL mean.

Tables get their schema, so that no temporary table, search path or enclosing CTE can capture them.
"""

from collections.abc import Collection, Sequence

from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import UsedNames, is_system_schema
from nl2sql_engine.databases.postgres.spelling import spell_name
from nl2sql_engine.databases.refusals import catalog_off_limits, function_not_allowed, unknown_table

Insertions = list[tuple[int, str]]


def qualify_tables(
    uses: UsedNames, visible: Collection[TableName] | None, search_path: Sequence[str]
) -> Insertions:
    """Finds the schema of each table. If `visible` is None, each must have one already."""
    insertions = []
    for table in uses.tables:
        schemas = [table.schema] if table.schema else search_path
        found = next((s for s in schemas if visible and (s, table.name) in visible), None)
        if is_system_schema(table.schema or "") or (not found and table.name.startswith("pg_")):
            raise catalog_off_limits(table)
        if found is None and not (visible is None and table.schema):
            spelled = {t.name.lower(): ".".join(map(spell_name, t)) for t in visible or ()}
            raise unknown_table(table, table.name, spelled)
        if found and not table.schema:
            insertions.append((table.location, f"{spell_name(found)}."))
    return insertions


def qualify_functions(
    uses: UsedNames, extra: Collection[TableName], built_in: Collection[str] = allowed.FUNCTIONS
) -> Insertions:
    """Refuses functions that are on no list, and gives those of an admin their schema."""
    insertions = []
    for function in uses.functions:
        if function.name in built_in and function.schema in (None, "pg_catalog"):
            continue
        if function.schema and str(function) in built_in:
            continue
        schemas = [s for s, name in extra if name == function.name and function.schema in (None, s)]
        if not schemas:
            raise function_not_allowed(function)
        if not function.schema:
            insertions.append((function.location, f"{spell_name(schemas[0])}."))
    return insertions
