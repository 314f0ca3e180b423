"""Brings expressions and conditions into one form for all the ways to write the same."""

from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from sqlglot import exp

from nl2sql_engine.databases.parsing import conjuncts

ROW_COUNT = "count()"
ROLE = "role"
"""The key in an aggregate's `meta` of a text that sets it apart from like ones on other rows."""
_WRAPPERS = (exp.Paren, exp.Alias, exp.Cast, exp.Round, exp.Filter, exp.Subquery)
_IN_ANY_ORDER = (exp.Add, exp.And, exp.Or, exp.EQ, exp.NEQ)
_MIRRORED: dict[type, type[exp.Binary]] = {exp.GT: exp.LT, exp.GTE: exp.LTE}
_KEEPS_SCALE = (exp.Sum, exp.Avg, exp.Min, exp.Max)


class Test(NamedTuple):
    """A condition. One that compares its subject with constants lists those as `values`."""

    subject: str
    values: frozenset[str] = frozenset()
    is_negated: bool = False


def implies(known: Collection[Test], wanted: Collection[Test]) -> bool:
    return all(any(_implies(one, other) for one in known) for other in wanted)


def normal_tests(condition: exp.Expr) -> frozenset[Test]:
    """Returns the conditions that are joined by AND."""
    tests: set[Test] = set()
    for part in conjuncts(condition):
        if isinstance(part, exp.Between):
            low = exp.LTE(this=part.args["low"].copy(), expression=part.this.copy())
            high = exp.LTE(this=part.this.copy(), expression=part.args["high"].copy())
            tests |= {_test(low), _test(high)}
        elif (test := _test(part)).is_negated and test.values:
            tests |= {test._replace(values=frozenset([value])) for value in test.values}
        else:
            tests.add(test)
    return frozenset(tests)


def argument_and_tests(call: exp.Expr) -> tuple[exp.Expr | None, frozenset[Test]]:
    """Returns what an aggregate is taken of, and the conditions of its FILTER and its CASE."""
    argument, tests = call.this, frozenset[Test]()
    if isinstance(call.parent, exp.Filter):
        tests = normal_tests(call.parent.expression.this)
    is_distinct = isinstance(argument, exp.Distinct) and len(argument.expressions) == 1
    case = _bare(argument.expressions[0] if is_distinct else argument) if argument else None
    if isinstance(case, exp.Case) and not case.this and len(case.args["ifs"]) == 1:
        otherwise, (branch,) = case.args.get("default"), case.args["ifs"]
        adds_nothing = isinstance(call, exp.Sum) and otherwise and _number(otherwise) == 0
        if otherwise is None or isinstance(otherwise, exp.Null) or adds_nothing:
            value = branch.args["true"]
            argument = exp.Distinct(expressions=[value.copy()]) if is_distinct else value
            tests |= normal_tests(branch.this)
    return argument, tests


def form(node: exp.Expr, *, with_scale: bool = True) -> str:
    """Returns a text that is the same for equal formulas. It leaves out aggregates' conditions."""
    scale, above, below = _product(node)
    if with_scale and scale != 1:
        above = [*above, str(scale)]
    return " * ".join(sorted(above) or ["1"]) + "".join(f" / {part}" for part in sorted(below))


def _product(node: exp.Expr) -> tuple[Fraction, list[str], list[str]]:
    """Splits an expression into a number, its other factors, and its divisors."""
    node = _bare(node)
    if (number := _number(node)) is not None:
        return number, [], []
    if isinstance(node, exp.Mul | exp.Div):
        scale, above, below = _product(node.this)
        other, its_above, its_below = _product(node.expression)
        if isinstance(node, exp.Mul):
            return scale * other, above + its_above, below + its_below
        if other:
            return scale / other, above + its_below, below + its_above
    if isinstance(node, exp.AggFunc) and not (node.expression or node.expressions):
        return _aggregate(node)
    return Fraction(1), [_atom(node)], []


def _aggregate(call: exp.Expr) -> tuple[Fraction, list[str], list[str]]:
    argument = argument_and_tests(call)[0] or exp.Star()
    counts_rows = isinstance(argument, exp.Star) or _number(_bare(argument)) == 1
    role = call.meta.get(ROLE, "")
    if counts_rows and isinstance(call, exp.Count | exp.Sum):
        return Fraction(1), [f"{ROW_COUNT}{role}"], []
    scale = _product(argument)[0]
    if isinstance(call, _KEEPS_SCALE) and scale > 0:
        return scale, [f"{call.key}({form(argument, with_scale=False)}){role}"], []
    return Fraction(1), [f"{call.key}({form(argument)}){role}"], []


def _atom(node: exp.Expr) -> str:
    if isinstance(node, exp.Column | exp.Table | exp.Identifier):
        return node.name.lower()
    if isinstance(node, exp.Literal):
        return repr(node.name)
    if isinstance(node, _IN_ANY_ORDER):
        return f"{node.key}({', '.join(sorted(map(form, node.flatten())))})"
    if mirrored := _MIRRORED.get(type(node)):
        return _atom(mirrored(this=node.expression.copy(), expression=node.this.copy()))
    own = str(node.this).lower() if isinstance(node.this, str | bool) else ""
    flags = [key for key in ("negate", "desc") if node.args.get(key)]
    return f"{node.key} {own}{flags}({', '.join(map(form, node.iter_expressions()))})"


def _bare(node: exp.Expr) -> exp.Expr:
    """Strips what changes only a value's type, its rounding, or what becomes of an empty total."""
    while True:
        has_default = isinstance(node, exp.Coalesce) and node.this.find(exp.AggFunc)
        spares_division = isinstance(node, exp.Nullif) and _number(node.expression) == 0
        if isinstance(node, _WRAPPERS) or has_default or spares_division:
            node = node.this
        elif isinstance(node, exp.Select) and len(node.selects) == 1 and node.find(exp.AggFunc):
            node = node.selects[0]
        elif "stands_for" in node.meta:
            node = node.meta["stands_for"]
        else:
            return node


def _number(node: exp.Expr) -> Fraction | None:
    is_number = isinstance(node, exp.Literal) and not node.is_string and len(node.name) < 20
    return Fraction(node.name) if is_number and "e" not in node.name.lower() else None


def _test(node: exp.Expr) -> Test:
    node = node.unnest()
    if isinstance(node, exp.Not):
        inner = _test(node.this)
        return inner._replace(is_negated=not inner.is_negated)
    if isinstance(node, exp.Or):
        tests = [_test(part) for part in node.flatten()]
        if all(t.values and not t.is_negated and t.subject == tests[0].subject for t in tests):
            return Test(tests[0].subject, frozenset().union(*(test.values for test in tests)))
    if isinstance(node, exp.In) and node.expressions and all(map(_is_constant, node.expressions)):
        return Test(form(node.this), frozenset(map(form, node.expressions)))
    if isinstance(node, exp.EQ | exp.NEQ | exp.Is):
        is_negated = isinstance(node, exp.NEQ) or bool(node.args.get("negate"))
        for subject, value in ((node.this, node.expression), (node.expression, node.this)):
            if isinstance(value, exp.Boolean) and not (is_negated and isinstance(node, exp.Is)):
                return _test(subject if value.this != is_negated else exp.not_(subject))
            if _is_constant(value):
                return Test(form(subject), frozenset([form(value)]), is_negated)
    return Test(form(node))


def _is_constant(node: exp.Expr) -> bool:
    return isinstance(_bare(node), exp.Literal | exp.Null)


def _implies(one: Test, other: Test) -> bool:
    if one.subject != other.subject or not (one.values and other.values):
        return one == other
    if one.is_negated:
        return other.is_negated and other.values <= one.values
    return one.values.isdisjoint(other.values) if other.is_negated else one.values <= other.values
