"""Admits one SELECT of allow-listed syntax and functions, and lists the names that it uses.

No library parses exactly as these servers do. So the SQL is read twice, token by token and by
sqlglot, and is refused unless both find the same tables. It is never printed anew.
"""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp

from nl2sql_catalog.errors import NotPermitted, QueryError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.allowed_functions import is_listed
from nl2sql_engine.databases.lexer import Lexer, Token
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules
from nl2sql_engine.databases.mysql_sqlite.scan import Reference, scan, splice
from nl2sql_engine.databases.refusals import function_not_allowed, too_deep

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)  # Its warnings quote the SQL.

_NODES = (
    exp.Select,
    exp.SetOperation,
    exp.Subquery,
    exp.With,
    exp.CTE,
    exp.From,
    exp.Join,
    exp.Where,
    exp.Group,
    exp.Having,
    exp.Order,
    exp.Ordered,
    exp.Limit,
    exp.Offset,
    exp.Fetch,
    exp.Rollup,
    exp.LimitOptions,
    exp.Distinct,
    exp.Table,
    exp.TableAlias,
    exp.Lateral,
    exp.Values,
    exp.Alias,
    exp.Identifier,
    exp.Star,
    exp.Tuple,
    exp.Var,
    exp.Interval,
    exp.DataType,
    exp.DataTypeParam,
    exp.Window,
    exp.WindowSpec,
    exp.Filter,
    exp.WithinGroup,
    exp.Introducer,
    exp.National,
    exp.CharacterSet,
    exp.IndexTableHint,
    exp.JSONPath,
    exp.JSONPathPart,
    exp.JSONKeyValue,
    exp.JSONValue,
    exp.OnCondition,
    exp.JSONSchema,
    exp.JSONColumnDef,
    exp.SessionParameter,
    exp.Parameter,
    exp.SubqueryPredicate,
    exp.Condition,  # Columns, literals, operators and calls, whose names the tokens tell.
    exp.Func,
)

_ON_EMPTY_OR_ERROR = [
    f"{outcome} on {event}"
    for outcome in ("null", "error", "default ?")
    for event in ("empty", "error")
]
_UNPARSED_OPTIONS = {"columns": [*_ON_EMPTY_OR_ERROR, "exists path"], "group_concat": ["limit ?"]}
"""The options by the word before their bracket. A `?` stands for a constant."""


@dataclass(frozen=True)
class UsedNames:
    """The tables, CTEs and functions that a query names, with their positions."""

    tables: tuple[Reference, ...]
    cte_names: tuple[Reference, ...]
    """The places where CTEs are defined."""
    cte_uses: tuple[Reference, ...]
    aliased: frozenset[int]
    """The starts of the tables and CTE uses that have an alias."""
    calls: tuple[Reference, ...]
    quoted_calls: frozenset[int]
    words_before_brackets: frozenset[str]
    long_columns: tuple[Reference, ...]
    selects_all: bool


@lru_cache(maxsize=2000)
def inspect(sql: str, rules: SqlRules, *, hand_written: bool = False) -> UsedNames:
    """Guards SQL that has been normalised, and returns the names that it uses."""
    tokens = list(Lexer(sql, rules.token_rules).tokens())
    scanned = scan(tokens, rules, hand_written=hand_written)
    tree = _parse(sql, tokens, rules)
    parsed = {_start(t): t for t in tree.find_all(exp.Table) if _is_named(t, rules)}
    if parsed.keys() != {table.start for table in scanned.tables}:
        raise NotPermitted("the tables in this SQL cannot be told for sure", hint="Simplify it.")
    aliases = {a.this.meta.get("start"): a for a in tree.find_all(exp.TableAlias) if a.this}
    ctes = [t for t in scanned.tables if not t.schema and _is_cte(parsed[t.start], rules)]
    return UsedNames(
        tables=tuple(table for table in scanned.tables if table not in ctes),
        cte_names=tuple(
            Reference(None, token.name, token.start, token.end)
            for token in tokens
            if token.start in aliases and isinstance(aliases[token.start].parent, exp.CTE)
        ),
        cte_uses=tuple(ctes),
        aliased=frozenset(start for start, table in parsed.items() if table.alias),
        calls=tuple(call for call in scanned.calls if call.start not in aliases),
        quoted_calls=frozenset(c.start for c in scanned.calls if sql[c.start] in '`"'),
        words_before_brackets=frozenset(scanned.words_before_brackets),
        long_columns=tuple(scanned.long_columns),
        selects_all=any(not isinstance(s.parent, exp.Count) for s in tree.find_all(exp.Star)),
    )


def other_functions(uses: UsedNames, built_in: Collection[str]) -> list[Reference]:
    """Returns the calls that are not of these built-ins. A quoted or qualified name never is."""
    return [
        call
        for call in uses.calls
        if call.schema or call.start in uses.quoted_calls or call.name.lower() not in built_in
    ]


def check_functions(
    uses: UsedNames, built_in: Collection[str], extra: Collection[TableName], database: str
) -> None:
    """Refuses calls that are on no list.

    A pattern admits only a call that names its database: a bare name could be any built-in's.
    """
    for call in other_functions(uses, built_in):
        function = TableName(call.schema or database, call.name.lower())
        if not (function in extra or (call.schema and is_listed(function, extra))):
            raise function_not_allowed(call)


def _parse(sql: str, tokens: list[Token], rules: SqlRules) -> exp.Expr:
    # What sqlglot cannot read everywhere gives way to its like, of the same length.
    substitutes = [(t.start, t.end, "0" * len(t.text)) for t in tokens if t.kind == "parameter"]
    substitutes += [(token.start, token.end, " =") for token in tokens if token.key == ":="]
    substitutes += [(t.start, t.end, " " * len(t.text)) for t in _unparsed_options(tokens)]
    try:
        tree = sqlglot.parse_one(splice(sql, substitutes), read=rules.sqlglot)
    except RecursionError:
        raise too_deep() from None
    except sqlglot.ParseError as error:
        near = error.errors[0]["highlight"] if error.errors else ""
        raise QueryError(f'syntax error at or near "{near}"') from None
    except (sqlglot.TokenError, ValueError, LookupError, AttributeError, TypeError):
        raise QueryError("the SQL cannot be parsed") from None
    if not isinstance(tree, exp.Query | exp.Values):
        raise QueryError("the SQL is not a query")
    for node in tree.walk():
        if not isinstance(node, _NODES):
            raise NotPermitted(f"syntax of kind {node.key} is not allowed", hint="Use plain SQL.")
    return tree


def _unparsed_options(tokens: list[Token]) -> Iterator[Token]:
    """Yields the tokens of a few options that sqlglot lacks. Each is a keyword or a constant."""
    kinds = [token.key if token.kind not in ("string", "number") else "?" for token in tokens]
    callers = [""]
    for place, kind in enumerate(kinds):
        if kind == "(":
            callers.append(kinds[place - 1])
        elif kind == ")":
            callers = callers[:-1] or [""]
        for option in _UNPARSED_OPTIONS.get(callers[-1], ()):
            words = option.split()
            if kinds[place : place + len(words)] == words:
                yield from tokens[place : place + len(words) - (words[-1] == "path")]


def _start(table: exp.Table) -> int:
    return int(table.parts[0].meta.get("start", -1))


def _is_named(table: exp.Table, rules: SqlRules) -> bool:
    if not isinstance(table.this, exp.Identifier):
        return False
    is_dual = not (table.db or table.this.quoted) and table.name.lower() == "dual"
    return not (is_dual and rules.has_dual)


def _is_cte(table: exp.Table, rules: SqlRules) -> bool:
    """True if the name refers to a CTE.

    Servers differ on this, so whoever relies on it must allow for a table of that name.
    """
    node: exp.Expr = table
    while parent := node.parent:
        in_reach = []
        if isinstance(parent, exp.With):
            is_recursive = parent.recursive or rules.ctes_see_later_ones
            in_reach = parent.expressions[: None if is_recursive else node.index]
        elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
            in_reach = parent.ctes
        if any(cte.alias.lower() == table.name.lower() for cte in in_reach):
            return True
        node = parent
    return False
