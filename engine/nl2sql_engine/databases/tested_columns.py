"""Finds the columns of a table that a query puts conditions on."""

from collections.abc import Callable

from sqlglot import exp

from nl2sql_engine.databases.lineage import Lineage
from nl2sql_engine.databases.select_scope import QueryContext

_USES = (exp.Select, exp.AggFunc, exp.Predicate, exp.Where, exp.Having, exp.If, exp.Case)


def is_tested(column: exp.Expr) -> bool:
    """False for a column that is only selected, totalled, sorted by, or joined on."""
    use = column.find_ancestor(*_USES)
    if isinstance(use, exp.EQ) and all(isinstance(s, exp.Column) for s in use.unnest_operands()):
        return False
    if isinstance(use, exp.If | exp.Case):
        return bool(use.this) and any(node is column for node in use.this.walk())
    return isinstance(use, exp.Predicate | exp.Where | exp.Having)


def is_tested_or_totalled(column: exp.Expr) -> bool:
    return is_tested(column) or isinstance(
        column.find_ancestor(exp.Select, exp.AggFunc), exp.AggFunc
    )


def is_tested_or_grouped(column: exp.Expr) -> bool:
    select = column.parent_select
    is_plain = column.find_ancestor(exp.Select, exp.AggFunc) is select
    return is_tested(column) or bool(is_plain and select and select.args.get("group"))


def tested_columns(
    table: exp.Table, context: QueryContext, counts: Callable[[exp.Expr], bool] = is_tested
) -> set[str]:
    """Returns the names, in lower case, of the columns that have a use which `counts`.

    That use may also stand in a query around the table's own, which selects the column.
    """
    uses = filter(counts, table.root().find_all(exp.Column))
    origins = (origin for column in uses for origin in Lineage(context).of(column))
    return {name for node, name in origins if node is table}
