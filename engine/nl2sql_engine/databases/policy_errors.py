"""Tells whether a policy's own filters and masks could fail with an error that quotes a value."""

from contextlib import suppress
from functools import cache

import sqlglot
from sqlglot import exp

from nl2sql_engine.databases.parsing import parse_expression
from nl2sql_engine.options import PolicyOptions

# Names, constants, comparisons, subqueries, arithmetic, and functions that take any text.
_HARMLESS = frozenset(
    {
        *(exp.Column, exp.Identifier, exp.Star, exp.Placeholder, exp.Paren, exp.Tuple, exp.Array),
        *(exp.Literal, exp.Null, exp.Boolean, exp.Interval, exp.Var),
        *(exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentUser, exp.SessionUser),
        *(exp.And, exp.Or, exp.Not, exp.Case, exp.If, exp.Coalesce, exp.Nullif),
        *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
        *(exp.Is, exp.In, exp.Between, exp.Like, exp.ILike, exp.Exists, exp.Any, exp.All),
        *(exp.Subquery, exp.Select, exp.From, exp.Join, exp.Where, exp.Table, exp.TableAlias),
        *(exp.Alias, exp.Distinct, exp.Union, exp.Order, exp.Ordered, exp.Limit, exp.Count),
        *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Round),
        *(exp.DPipe, exp.Concat, exp.Left, exp.Right, exp.Substring, exp.Lower, exp.Upper),
        *(exp.Length, exp.Repeat, exp.MD5),
    }
)
# MySQL converts their later arguments to the first one's character set, which can fail.
_HARMLESS_WITH_CONSTANTS = (exp.Replace, exp.Pad, exp.Trim, exp.SplitPart)


def may_quote_values(policy: PolicyOptions) -> bool:
    return not all(map(_is_harmless, [*policy.rows.values(), *policy.mask.values()]))


@cache
def _is_harmless(expression: str) -> bool:
    for dialect in ("postgres", "mysql"):
        with suppress(sqlglot.errors.SqlglotError):
            nodes = parse_expression(expression, dialect).walk(prune=_is_constant)
            return all(map(_is_harmless_node, nodes))
    return False


def _is_harmless_node(node: exp.Expr) -> bool:
    if isinstance(node, _HARMLESS_WITH_CONSTANTS):
        return all(part is node.this or _is_constant(part) for part in node.iter_expressions())
    return type(node) in _HARMLESS or _is_constant(node)


def _is_constant(node: exp.Expr) -> bool:
    uncast = node.this if isinstance(node, exp.Cast) else node
    return isinstance(uncast, exp.Literal | exp.Null | exp.Placeholder)
