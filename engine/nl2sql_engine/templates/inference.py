"""Tells a parameter's type from the places where it stands in the SQL."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.schema import Column, Place, TableName
from nl2sql_engine.databases.lineage import Lineage
from nl2sql_engine.databases.select_scope import QueryContext, SelectScope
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
_NUMERIC = (exp.Sum, exp.Avg, exp.Mul, exp.Div, exp.Mod, exp.Round, exp.Abs, exp.Neg)
_BY_FUNCTION: Mapping[Kind, tuple[type[exp.Expr], ...]] = {
    "integer": (
        *(exp.Count, exp.Length, exp.RowNumber, exp.Rank, exp.DenseRank, exp.DateDiff),
        *(exp.Extract, exp.Year, exp.Month, exp.Day, exp.Quarter),
    ),
    "number": (*_NUMERIC, exp.Floor, exp.Ceil),
    "date": (exp.Date, exp.TsOrDsToDate, exp.CurrentDate),
    "text": (exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.DPipe, exp.Concat, exp.TimeToStr),
}
_COMPARISONS = (
    exp.EQ,
    exp.NEQ,
    exp.GT,
    exp.GTE,
    exp.LT,
    exp.LTE,
    exp.In,
    exp.Between,
    exp.Coalesce,
)
_RESPELLINGS = (exp.Paren, exp.Lower, exp.Upper, exp.Trim)
_SAME_TYPE = (
    exp.Paren,
    exp.Min,
    exp.Max,
    exp.Coalesce,
    exp.Nullif,
    exp.Window,
    exp.Filter,
    exp.Alias,
)
_MOMENTS: Sequence[Kind] = ("date", "timestamp", "timestamptz")
_NO_VALUES = (exp.Ordered, exp.Group, exp.Table, exp.TableAlias, exp.Column, exp.Dot, exp.Tuple)
_NARROWEST_FIRST: Sequence[Sequence[Kind]] = (("integer", "number"), _MOMENTS)


def kind_of_type(type: str) -> Kind:
    return next((kind for kind, form in _KINDS if re.match(form, type, re.IGNORECASE)), "text")


def infer(name: str, uses: Sequence[exp.Expr], context: QueryContext) -> Parameter:
    """Returns the parameter that stands at these nodes. Where nothing tells, it is a text."""
    typed = [use for use in uses if not isinstance(use.parent, exp.Is)]
    found = [_at(name, use, context) for use in typed] or [Parameter(name)]
    kinds: set[Kind] = {each.kind for each in found if each.kind != "text" or each.column}
    if kinds.intersection(_MOMENTS) and any(isinstance(u.parent, exp.Add | exp.Sub) for u in typed):
        kinds.discard("number")  # As in `day >= :start AND day < :start + 7`.
    for family in _NARROWEST_FIRST:
        if len(kinds) > 1 and kinds <= set(family):
            kinds = {next(kind for kind in family if kind in kinds)}
    if len(kinds) > 1:
        raise QueryError(
            f":{name} stands for values of several types: {', '.join(sorted(kinds))}",
            hint="Give each its own name.",
        )
    return Parameter(
        name,
        next(iter(kinds), "text"),
        is_list=all(each.is_list for each in found),
        column=next((each.column for each in found if each.column), None),
    )


def _at(name: str, use: exp.Expr, context: QueryContext) -> Parameter:
    plain = Parameter(
        name, is_list=isinstance(use.parent, exp.In) and use.parent.expressions == [use]
    )
    while isinstance(use.parent, _RESPELLINGS):
        use = use.parent
    parent = use.parent
    is_in_row = isinstance(parent, exp.Tuple) and not parent.find_ancestor(exp.Group, exp.Distinct)
    if isinstance(parent, _NO_VALUES) and not is_in_row:  # A number there would name a column.
        raise QueryError(
            f":{name} stands where a name or a column's number could",
            hint="A parameter is only ever a value. To choose a column, use CASE.",
        )
    if isinstance(parent, exp.Limit | exp.Offset | exp.Fetch | exp.Interval):
        is_text = isinstance(parent, exp.Interval) and not parent.args.get("unit")
        return plain if is_text else replace(plain, kind="integer")
    if isinstance(parent, exp.Cast | exp.Date | exp.TsOrDsToDate):
        return replace(plain, kind=_kind_of(parent, context) or "text")
    if isinstance(parent, exp.DateAdd | exp.DateSub | exp.Round) and use.arg_key != "this":
        return replace(plain, kind="integer")
    if isinstance(parent, exp.DateAdd | exp.DateSub | exp.TimestampTrunc):
        return replace(plain, kind="date")
    if isinstance(parent, _NUMERIC):
        return replace(plain, kind="number")
    if not isinstance(parent, (*_COMPARISONS, exp.Add, exp.Sub)):
        return plain
    others = [side for side in parent.iter_expressions() if side is not use]
    if isinstance(parent, exp.Add | exp.Sub):
        if isinstance(others[0], exp.Interval):
            return replace(plain, kind="date")
        return replace(
            plain, kind="integer" if _kind_of(others[0], context) == "date" else "number"
        )
    kind = next(filter(None, (_kind_of(side, context) for side in others)), None)
    if kind is None and context.dialect == "sqlite":  # It takes any text for more than any number.
        raise QueryError(
            f"the type of :{name} cannot be told",
            hint=f"Write CAST(:{name} AS real), or AS integer, or AS text.",
        )
    is_pick = kind == "text"
    return replace(
        plain, kind=kind or "text", column=_picked(others[0], use, context) if is_pick else None
    )


def _picked(side: exp.Expr, use: exp.Expr, context: QueryContext) -> Place | None:
    """Returns the column whose stored values, as they are spelled, the placeholder would match."""
    respellings = {type(node) for node in use.walk()}
    while isinstance(side, _RESPELLINGS) and type(side) in (exp.Paren, *respellings):
        side = side.this
    stored = _stored(side, context) if isinstance(side, exp.Column) else None
    return (stored[0], stored[1].name) if stored else None


def _kind_of(node: exp.Expr, context: QueryContext) -> Kind | None:
    """Returns the type of an expression, or None if that cannot be told."""
    for kind, classes in _BY_FUNCTION.items():
        if isinstance(node, classes):
            return kind
    if isinstance(node, exp.Column):
        stored, formula = _stored(node, context), _formula_behind(node, context)
        if formula:
            return _kind_of(formula, context)
        return kind_of_type(stored[1].type) if stored and stored[1].type else None
    if isinstance(node, exp.Cast):
        return kind_of_type(node.to.sql())
    if isinstance(node, exp.Anonymous):
        return "number" if node.name.lower() in ("julianday", "unixepoch", "total") else None
    if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select):
        return _kind_of(node.this.selects[0], context)
    if isinstance(node, exp.Case):
        return _kind_of(node.args["ifs"][0].args["true"], context)
    if isinstance(node, exp.Add | exp.Sub):
        own, other = (_kind_of(side, context) for side in (node.this, node.expression))
        if own not in _MOMENTS or own == other == "date":
            return "number"
        return None if other in _MOMENTS else own  # Two timestamps differ by an interval.
    if isinstance(node, exp.TimestampTrunc):
        return "timestamptz" if _kind_of(node.this, context) == "timestamptz" else "timestamp"
    return _kind_of(node.this, context) if isinstance(node, _SAME_TYPE) else None


def _formula_behind(node: exp.Column, context: QueryContext) -> exp.Expr | None:
    """Returns the computed output of a subquery or CTE that a column names."""
    for output in node.root().find_all(exp.Alias):
        is_other = not any(inner is node for inner in output.walk())
        if output.alias == node.name and is_other and not isinstance(output.this, exp.Column):
            source = (
                SelectScope(node.parent_select, context).owner(node) if node.parent_select else None
            )
            if not (source and source.column(node.name)):
                formula: exp.Expr = output.this
                return formula
    return None


def _stored(node: exp.Column, context: QueryContext) -> tuple[TableName, Column] | None:
    if _formula_behind(node, context):
        return None
    for source, name in Lineage(context).of(node):
        if table := context.table(source):
            for column in table.columns:
                if column.name.lower() == name:
                    return table.name, column
    return None
