"""Settles which tables and functions the names in guarded SQL mean.

Tables get their schema, so that no temporary table, search path or enclosing CTE can capture them.
"""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from nl2sql_catalog.errors import NotPermitted, QueryError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.postgres import allowed
from nl2sql_engine.postgres.guard import Name, Uses, is_system_schema
from nl2sql_engine.postgres.spelling import spell_name

Insertions = list[tuple[int, str]]

ALLOW_IT = "Use built-in functions, or have an admin list it in [guard] allow_functions."


def qualify_tables(
    uses: Uses, visible: Collection[TableName] | None, search_path: Sequence[str]
) -> Insertions:
    """With `visible` None, every table must have its schema already."""
    insertions = []
    for table in uses.tables:
        schemas = [table.schema] if table.schema else search_path
        found = next((s for s in schemas if visible and (s, table.name) in visible), None)
        if is_system_schema(table.schema or "") or (not found and table.name.startswith("pg_")):
            raise NotPermitted(
                f"the system catalog {table} is off limits to questions",
                hint="Ask about your own tables, or query the catalog in SQL.",
            )
        if found is None and not (visible is None and table.schema):
            raise _unknown_table(table, visible or ())
        if found and not table.schema:
            insertions.append((table.location, f"{spell_name(found)}."))
    return insertions


def _unknown_table(table: Name, visible: Collection[TableName]) -> QueryError:
    spelled = {t.name.lower(): f"{spell_name(t.schema)}.{spell_name(t.name)}" for t in visible}
    close = get_close_matches(table.name.lower(), spelled, n=1)
    return QueryError(
        f'there is no table "{table}" that you may read',
        hint=f"There is {spelled[close[0]]}." if close else "Use the listed tables.",
        sqlstate="42P01",
    )


def qualify_functions(
    uses: Uses, extra: Collection[TableName], built_in: Collection[str] = allowed.FUNCTIONS
) -> Insertions:
    """Refuse what is on no list, and tie each function that an admin allowed to its schema."""
    insertions = []
    for function in uses.functions:
        if function.name in built_in and function.schema in (None, "pg_catalog"):
            continue
        if function.schema and str(function) in built_in:
            continue
        schemas = [s for s, name in extra if name == function.name and function.schema in (None, s)]
        if not schemas:
            raise NotPermitted(f"the function {function} is not allowed", hint=ALLOW_IT)
        if not function.schema:
            insertions.append((function.location, f"{spell_name(schemas[0])}."))
    return insertions
