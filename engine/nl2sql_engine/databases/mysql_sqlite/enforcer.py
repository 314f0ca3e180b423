"""Applies a login's policy to MySQL or SQLite SQL, by editing it in place."""

from collections.abc import Mapping

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.errors import NotPermitted
from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.mysql_sqlite.guard import UsedNames, inspect
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules
from nl2sql_engine.databases.mysql_sqlite.scan import Reference, normalise, splice
from nl2sql_engine.databases.policy import PolicySubquery


def subquery_sql(subquery: PolicySubquery, rules: SqlRules) -> str:
    """Writes the subquery. Its LIMIT keeps a caller's conditions away from withheld rows."""
    sql = subquery.select(backticked)
    if subquery.row_filter:
        sql += f" WHERE {subquery.row_filter}" + (f" {rules.no_limit}" if subquery.barrier else "")
    return normalise(sql, rules.token_rules, rules.literal, only_backticks=True)


def enforce(
    sql: str,
    uses: UsedNames,
    tables: Mapping[Reference, TableName],
    subqueries: Mapping[TableName, PolicySubquery],
    rules: SqlRules,
) -> str:
    """Gives each table its schema, and replaces each protected one with its subquery."""

    def instead(reference: Reference, source: str) -> tuple[int, int, str]:
        alias = "" if reference.start in uses.aliased else f" AS {backticked(reference.name)}"
        return reference.start, reference.end, f" {source}{alias} "

    # Should the server not take one for a CTE after all, it will find no table of that name.
    numbers = {cte.name.lower(): number for number, cte in enumerate(uses.cte_names)}
    edits = [(c.start, c.end, f" nl2sql_cte_{numbers[c.name.lower()]}") for c in uses.cte_names]
    edits += [instead(cte, f"nl2sql_cte_{numbers[cte.name.lower()]}") for cte in uses.cte_uses]
    hollow = []
    for reference, table in tables.items():
        if table not in subqueries:
            edits.append((reference.start, reference.end, f" {backticked(*table)} "))
        else:
            hollow.append(instead(reference, "(SELECT 1)"))
    gone = {(table.schema.lower(), table.name.lower()) for table in subqueries}
    edits += [
        (column.start, column.end, f" {backticked(column.name)}")  # A subquery has no schema.
        for column in uses.long_columns
        if (str(column.schema).lower(), column.name.lower()) in gone
    ]
    open_tables = set(tables.values()) - subqueries.keys()
    left = inspect(splice(sql, edits + hollow), rules, hand_written=True).tables
    if any(table[:2] not in open_tables for table in left):
        raise NotPermitted("your policy cannot be applied to this SQL", hint="Simplify it.")
    edits += [
        instead(reference, f"({subquery_sql(subqueries[table], rules)})")
        for reference, table in tables.items()
        if table in subqueries
    ]
    return splice(sql, edits)
