"""Tells whether a policy's own filters and masks could fail with an error that quotes a value."""

from functools import cache

import sqlglot
from sqlglot import exp

from nl2sql_engine.options import PolicyOptions

# Names, constants, comparisons, subqueries, sums, and the functions of text that take any text.
_HARMLESS = frozenset(
    {
        *(exp.Column, exp.Identifier, exp.Star, exp.Placeholder, exp.Paren, exp.Tuple),
        *(exp.Literal, exp.Null, exp.Boolean, exp.Interval, exp.Var),
        *(exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentUser),
        *(exp.And, exp.Or, exp.Not, exp.Case, exp.If, exp.Coalesce, exp.Nullif),
        *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
        *(exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.Exists, exp.Any, exp.All),
        *(exp.Subquery, exp.Select, exp.From, exp.Join, exp.Where, exp.Table, exp.TableAlias),
        *(exp.Add, exp.Sub, exp.Mul, exp.Mod, exp.Neg),
        *(exp.DPipe, exp.Concat, exp.Left, exp.Right, exp.Substring, exp.Lower, exp.Upper),
        *(exp.Length, exp.Trim, exp.Repeat, exp.Replace, exp.Pad, exp.MD5),
    }
)


def may_quote_values(policy: PolicyOptions) -> bool:
    return not all(map(_is_harmless, [*policy.rows.values(), *policy.mask.values()]))


@cache
def _is_harmless(expression: str) -> bool:
    """What only another dialect could read is taken to be able to fail."""
    try:
        tree = exp.paren(sqlglot.condition(expression, dialect="postgres"))
    except sqlglot.errors.SqlglotError:
        return False
    nodes = tree.walk(prune=_is_typed_constant)
    return all(type(node) in _HARMLESS or _is_typed_constant(node) for node in nodes)


def _is_typed_constant(node: exp.Expr) -> bool:
    constants = (exp.Literal, exp.Null, exp.Placeholder)
    return isinstance(node, exp.Cast) and isinstance(node.this, constants)
