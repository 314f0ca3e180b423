"""Repairs of values and arithmetic, where the SQL would run and give a wrong answer."""

import re

from sqlglot import exp

from nl2sql_catalog.schema import Column
from nl2sql_catalog.words import fold
from nl2sql_engine.repair.joins import bring_in
from nl2sql_engine.repair.select_scope import RepairContext, SelectScope, on_a_copy, scopes

_IS_INTEGER = re.compile(r"(tiny|small|medium|big)?int(eger|\d)?\b", re.IGNORECASE).match
_SINGLE_PRECISION = {"postgres": "real", "mysql": "float"}
SINGLE_PRECISION_ERROR = 1e-7


@on_a_copy
def compare_null(query: exp.Expr, context: RepairContext) -> None:
    """`x = NULL` matches nothing."""
    for test in list(query.find_all(exp.EQ, exp.NEQ)):
        if isinstance(test.expression, exp.Null):
            is_null = exp.Is(this=test.this, expression=exp.null())
            test.replace(is_null if isinstance(test, exp.EQ) else exp.not_(is_null))


@on_a_copy
def use_stored_values(query: exp.Expr, context: RepairContext) -> None:
    """'france' becomes 'France', if that is the one stored value which reads the same."""
    for scope in scopes(query, context):
        for test in scope.own(exp.EQ, exp.NEQ, exp.In):
            place, column = scope.place(test.this), scope.definition(test.this)
            if not (place and column and place[0].table):
                continue
            found = [v.value for v in context.values if v[:2] == (place[0].table.name, column.name)]
            stored = {*column.values, *column.labels, *found}
            for text in test.expressions or [test.expression]:
                if text and text.is_string and text.name not in stored:
                    alike = [value for value in stored if fold(value) == fold(text.name)]
                    if len(alike) == 1:
                        text.replace(exp.Literal.string(alike[0]))


@on_a_copy
def move_values(query: exp.Expr, context: RepairContext) -> None:
    """A name is compared with numbers, though the question's value is stored in just one column."""
    for select in list(query.find_all(exp.Select)):
        for test in SelectScope(select, context).own(exp.EQ):
            scope, text = SelectScope(select, context), test.expression
            if not (scope.is_plain and text.is_string and (column := scope.definition(test.this))):
                continue
            homes = {found for found in context.values if fold(found.value) == fold(text.name)}
            if len(homes) != 1 or _may_hold(column, text.name):
                continue
            home = homes.pop()
            table = next((table for table in context.tables if table.name == home.table), None)
            if table and (source := bring_in(scope, table)):
                test.set("this", exp.column(context.identifier(home.column), source.qualifier))


def _may_hold(column: Column, text: str) -> bool:
    is_numeric = _IS_INTEGER(column.type) or (column.profile and column.profile.format == "number")
    return not (is_numeric and re.search(r"[^\W\d_]", text))


@on_a_copy
def divide_exactly(query: exp.Expr, context: RepairContext) -> None:
    """A ratio of whole numbers keeps its fraction. `year / 10` is meant to lose it, and stays."""
    if context.dialect != "mysql":
        for scope in scopes(query, context):
            for ratio in scope.own(exp.Div):
                is_whole = _is_whole(ratio.this, scope) and _is_whole(ratio.expression, scope)
                is_constant = not ratio.expression.find(exp.Column, exp.AggFunc)
                rounds_up = any(
                    term == ratio.expression for term in ratio.this.unnest().walk()
                ) and (
                    isinstance(ratio.this.unnest(), exp.Sub)
                    and ratio.this.unnest().expression.is_int
                )
                if is_whole and not (is_constant or rounds_up or scope.own(exp.Mod)):
                    ratio.set(
                        "this", exp.Mul(this=exp.Literal.number("1.0"), expression=ratio.this)
                    )


@on_a_copy
def compare_floats(query: exp.Expr, context: RepairContext) -> None:
    """No number of single precision equals 0.1, which has more digits."""
    for scope in scopes(query, context):
        for test in scope.own(exp.EQ):
            column, number = scope.definition(test.this), test.expression
            is_single = column and column.type.split("(")[0] == _SINGLE_PRECISION.get(
                context.dialect
            )
            if (
                is_single
                and isinstance(number, exp.Literal)
                and number.is_number
                and not number.is_int
            ):
                margin = exp.Literal.number(f"{float(number.name) * SINGLE_PRECISION_ERROR:.2g}")
                test.replace(exp.func("abs", test.this - number) <= margin)


@on_a_copy
def round_floats(query: exp.Expr, context: RepairContext) -> None:
    """PostgreSQL rounds only a numeric to a number of places."""
    if context.dialect == "postgres":
        for scope in scopes(query, context):
            for call in scope.own(exp.Round):
                types = [c.type for c in map(scope.definition, call.this.find_all(exp.Column)) if c]
                types += [cast.to.sql("postgres") for cast in call.this.find_all(exp.Cast)]
                is_numeric = isinstance(call.this, exp.Cast) and call.this.is_type("decimal")
                if (
                    call.args.get("decimals")
                    and not is_numeric
                    and re.search("(?i)real|doub|floa", str(types))
                ):
                    call.set("this", exp.cast(call.this, "decimal"))


def _is_whole(node: exp.Expr, scope: SelectScope) -> bool:
    node = node.unnest()
    if isinstance(node, exp.Select):
        return len(node.expressions) == 1 and _is_whole(
            node.expressions[0].unalias(), SelectScope(node, scope.context)
        )
    if isinstance(node, exp.Add | exp.Sub | exp.Mul):
        return _is_whole(node.this, scope) and _is_whole(node.expression, scope)
    if isinstance(node, exp.Sum | exp.Min | exp.Max | exp.Nullif | exp.Filter):
        return _is_whole(node.this, scope)
    if isinstance(node, exp.Case):
        results = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
        return all(_is_whole(result, scope) for result in results if result)
    column = scope.definition(node)
    return isinstance(node, exp.Count) or node.is_int or bool(column and _IS_INTEGER(column.type))
