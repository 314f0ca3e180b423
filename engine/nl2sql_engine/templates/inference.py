"""Tells a parameter's type from the places where it stands in the SQL."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.schema import Place
from nl2sql_engine.databases.lineage import Lineage
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.parameters import Kind, Parameter

_KINDS: Sequence[tuple[Kind, str]] = (
    ("text", r".*\]$|interval|point"),
    ("boolean", r"bool"),
    ("integer", r"u?(tiny|small|medium|big)?(int|serial)|year"),
    ("number", r"num|dec|real|double|float"),
    ("timestamptz", r"timestamp.*(tz|with time zone)"),
    ("timestamp", r"timestamp|datetime"),
    ("date", r"date$"),
)
_WHOLE = (exp.Count, exp.Extract, exp.Year, exp.Month, exp.Day, exp.Quarter, exp.Length)
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.DateDiff)
_NUMERIC = (exp.Sum, exp.Avg, exp.Mul, exp.Div, exp.Mod, exp.Round, exp.Abs, exp.Neg)
_SAME_VALUE = (exp.Paren, exp.Lower, exp.Upper, exp.Trim)
_SAME_TYPE = (exp.Min, exp.Max, exp.Coalesce, exp.Window, exp.Filter, exp.Alias)
_NO_VALUES = (exp.Ordered, exp.Group, exp.Table, exp.TableAlias, exp.Column, exp.Dot, exp.Tuple)
_NARROWEST_FIRST = (("integer", "number"), ("date", "timestamp", "timestamptz"))


def kind_of_type(type: str) -> Kind:
    return next((kind for kind, form in _KINDS if re.match(form, type, re.IGNORECASE)), "text")


def infer(name: str, uses: Sequence[exp.Expr], context: QueryContext) -> Parameter:
    """Returns the parameter that stands at these nodes. Where nothing tells, it is a text."""
    typed = [use for use in uses if not isinstance(use.parent, exp.Is)]
    found = [_at(name, use, context) for use in typed] or [Parameter(name)]
    kinds = {each.kind for each in found if each.kind != "text" or each.column}
    family = next((own for own in _NARROWEST_FIRST if kinds and kinds <= set(own)), kinds)
    if len(kinds) > 1 and family is kinds:
        raise QueryError(
            f":{name} stands for values of several types: {', '.join(sorted(kinds))}",
            hint="Give each its own name.",
        )
    return Parameter(
        name,
        next((kind for kind in family if kind in kinds), "text"),
        is_list=all(each.is_list for each in found),
        column=next((each.column for each in found if each.column), None),
    )


def _at(name: str, use: exp.Expr, context: QueryContext) -> Parameter:
    is_list = isinstance(use.parent, exp.In) and use.parent.expressions == [use]
    while isinstance(use.parent, _SAME_VALUE):
        use = use.parent
    parent, plain = use.parent, Parameter(name, is_list=is_list)
    is_in_row = isinstance(parent, exp.Tuple) and not parent.find_ancestor(exp.Group, exp.Distinct)
    if isinstance(parent, _NO_VALUES) and not is_in_row:  # A number there would name a column.
        raise QueryError(
            f":{name} stands where a name or a column's number could",
            hint="A parameter is only ever a value. To choose a column, use CASE.",
        )
    if isinstance(parent, exp.Limit | exp.Offset | exp.Fetch | exp.Interval):
        is_text = isinstance(parent, exp.Interval) and not parent.args.get("unit")
        return plain if is_text else replace(plain, kind="integer")
    if isinstance(parent, (exp.Cast, exp.Date, exp.TsOrDsToDate)):
        return replace(plain, kind=_of(parent, context)[0])
    if isinstance(parent, (*_NUMERIC, exp.Add, exp.Sub)):
        is_moved = any(isinstance(side, exp.Interval) for side in parent.iter_expressions())
        return replace(plain, kind="date" if is_moved else "number")
    if isinstance(parent, exp.Like | exp.ILike) or not isinstance(
        parent, exp.Predicate | exp.Coalesce
    ):
        return plain
    sides = [_of(side, context) for side in parent.iter_expressions() if side is not use]
    kind, column = next((side for side in sides if side != ("text", None)), ("text", None))
    is_pick = kind == "text" and isinstance(parent, exp.EQ | exp.NEQ | exp.In)
    return replace(plain, kind=kind, column=column if is_pick else None)


def _of(node: exp.Expr, context: QueryContext) -> tuple[Kind, Place | None]:
    """Returns the type of an expression, and the stored column if it is only that."""
    if isinstance(node, _SAME_VALUE):
        return _of(node.this, context)
    if isinstance(node, exp.Column):
        return _of_column(node, context)
    if isinstance(node, exp.Cast):
        return kind_of_type(node.to.sql()), None
    if isinstance(node, (*_WHOLE, *_RANKS)):
        return "integer", None
    if isinstance(node, _NUMERIC):
        return "number", None
    if isinstance(node, exp.Date | exp.TsOrDsToDate | exp.CurrentDate | exp.TimestampTrunc):
        return "date", None
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select):
        return _of(node.this.selects[0], context)[0], None
    if isinstance(node, exp.Sub):  # Of two dates, it is a number.
        return "number" if _of(node.expression, context)[0] == "date" else _of(node.this, context)[
            0
        ], None
    return _of(node.this, context)[0] if isinstance(node, (*_SAME_TYPE, exp.Add)) else "text", None


def _of_column(node: exp.Column, context: QueryContext) -> tuple[Kind, Place | None]:
    for output in (each for each in node.root().find_all(exp.Alias) if each.alias == node.name):
        is_around = any(inner is node for inner in output.walk())
        if not (
            is_around or output.this.find(exp.Column) is output.this or _is_stored(node, context)
        ):
            return _of(output.this, context)[0], None
    for source, name in Lineage(context).of(node):
        table = context.table(source)
        for column in table.columns if table else ():
            if table and column.name.lower() == name:
                return kind_of_type(column.type), (table.name, column.name)
    return "text", None


def _is_stored(node: exp.Column, context: QueryContext) -> bool:
    return node.name.lower() in context.column_names
