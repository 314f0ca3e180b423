"""Applies a login's policy to MySQL or SQLite SQL, by editing it in place."""

from collections.abc import Mapping

from nl2sql_catalog.errors import NotPermitted
from nl2sql_catalog.quoting import backticked
from nl2sql_catalog.schema import TableName
from nl2sql_engine.policy import StandIn
from nl2sql_engine.portable.flavour import Flavour
from nl2sql_engine.portable.guard import Uses, inspect
from nl2sql_engine.portable.scan import Reference, splice, tidy


def stand_in_sql(stand_in: StandIn, flavour: Flavour) -> str:
    """Its LIMIT keeps the planner from testing a caller's conditions on withheld rows."""
    sql = stand_in.select(backticked)
    if stand_in.row_filter:
        sql += f" WHERE {stand_in.row_filter}" + f" {flavour.no_limit}" * stand_in.barrier
    return tidy(sql, flavour.grammar, flavour.literal, only_backticks=True)


def enforce(
    sql: str,
    uses: Uses,
    tables: Mapping[Reference, TableName],
    stand_ins: Mapping[TableName, StandIn],
    flavour: Flavour,
) -> str:
    """Each table gets its schema, and each protected one gives way to its stand-in."""

    def instead(reference: Reference, source: str) -> tuple[int, int, str]:
        alias = "" if reference.start in uses.aliased else f" AS {backticked(reference.name)}"
        return reference.start, reference.end, f" {source}{alias} "

    # Should the server not take one for a CTE after all, it will find no table of that name.
    numbers = {cte.name.lower(): number for number, cte in enumerate(uses.cte_names)}
    edits = [(c.start, c.end, f" nl2sql_cte_{numbers[c.name.lower()]}") for c in uses.cte_names]
    edits += [instead(cte, f"nl2sql_cte_{numbers[cte.name.lower()]}") for cte in uses.cte_uses]
    hollow = []
    for reference, table in tables.items():
        if table not in stand_ins:
            edits.append((reference.start, reference.end, f" {backticked(*table)} "))
        else:
            hollow.append(instead(reference, "(SELECT 1)"))
    gone = {(table.schema.lower(), table.name.lower()) for table in stand_ins}
    edits += [
        (column.start, column.end, f" {backticked(column.name)}")  # A subquery has no schema.
        for column in uses.long_columns
        if (str(column.schema).lower(), column.name.lower()) in gone
    ]
    open_tables = set(tables.values()) - stand_ins.keys()
    left = inspect(splice(sql, edits + hollow), flavour, hand_written=True).tables
    if any(table[:2] not in open_tables for table in left):
        raise NotPermitted("your policy cannot be applied to this SQL", hint="Simplify it.")
    edits += [
        instead(reference, f"({stand_in_sql(stand_ins[table], flavour)})")
        for reference, table in tables.items()
        if table in stand_ins
    ]
    return splice(sql, edits)
