"""Reads a view's definition: what it names, and the labels that its CASEs give to codes."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp

from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.schema import Place, Table, TableName, ViewText

LONGEST_DEFINITION = 10_000
_MAY_HOLD_SECRET = re.compile(r"dblink|crypt|hmac|passw|secret", re.IGNORECASE).search
_IS_PLAIN = re.compile(r"[a-z_][a-z0-9_]*").fullmatch


@dataclass(frozen=True)
class View:
    """A view's definition, in which every table is known."""

    sql: str
    names: tuple[Place, ...]
    """The tables that it reads, and every column of theirs that it may use."""
    labels: Mapping[Place, Mapping[str, str]]


def read_view(view: Table, tables: Mapping[TableName, Table]) -> View | None:
    """Returns None if the definition cannot be understood whole, or may quote personal data."""
    if view.definition is None or (query := _parsed(view.definition)) is None:
        return None
    ctes = {cte.alias for cte in query.find_all(exp.CTE)}
    sources: list[tuple[str, Table]] = []
    for node in query.find_all(exp.Table):
        if table := _find(node, view.name.schema, tables):
            sources.append((node.alias_or_name.lower(), table))
        elif isinstance(node.this, exp.Identifier) and (node.db or node.name not in ctes):
            return None
    words = {name.name.lower() for name in query.find_all(exp.Identifier)}
    has_star = any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
    used = [
        (table, column)
        for _, table in sources
        for column in table.columns
        if has_star or column.name.lower() in words
    ]
    if _quotes_personal_data(query, {column.name.lower() for _, column in used if column.personal}):
        return None
    names = [(table.name, "") for _, table in sources] + [(t.name, c.name) for t, c in used]
    sql = query.sql(view.definition.dialect, comments=False)
    return View(" ".join(sql.split()), tuple(dict.fromkeys(names)), dict(_labels(query, sources)))


@lru_cache(maxsize=200)
def _parsed(text: ViewText) -> exp.Expr | None:
    if len(text.sql) > LONGEST_DEFINITION:
        return None
    with suppress(sqlglot.errors.SqlglotError, RecursionError, ValueError):
        tree = sqlglot.parse_one(text.sql, read=text.dialect)
        query = tree.expression if isinstance(tree, exp.Create) else tree
        if isinstance(query, exp.Query):
            for name in query.find_all(exp.Identifier):
                name.set("quoted", name.quoted and not _IS_PLAIN(name.name))
            for cast in list(query.find_all(exp.Cast)):  # PostgreSQL adds one to each text.
                if cast.this.is_string and cast.to.is_type(*exp.DataType.TEXT_TYPES, "bpchar"):
                    cast.replace(cast.this)
            return query
    return None


def _find(node: exp.Table, schema: str, tables: Mapping[TableName, Table]) -> Table | None:
    """Only SQLite leaves a schema out, and its names are alike in any letter case."""
    wanted = TableName(node.db or schema, node.name)
    if wanted in tables or node.db:
        return tables.get(wanted)
    return next((t for name, t in tables.items() if str(name).lower() == str(wanted).lower()), None)


def _quotes_personal_data(query: exp.Expr, personal_columns: set[str]) -> bool:
    literals = list(query.find_all(exp.Literal))
    tests = filter(None, (literal.find_ancestor(exp.Predicate, exp.Case) for literal in literals))
    compared = {column.name.lower() for test in tests for column in test.find_all(exp.Column)}
    calls = (
        call.name if isinstance(call, exp.Anonymous) else call.key
        for call in query.find_all(exp.Func)
    )
    return (
        has_personal_content(literal.name for literal in literals)
        or not compared.isdisjoint(personal_columns)
        or any(map(_MAY_HOLD_SECRET, calls))
    )


def _labels(
    query: exp.Expr, sources: list[tuple[str, Table]]
) -> Iterator[tuple[Place, dict[str, str]]]:
    """Yields the codes and labels of each CASE that does nothing but name one column's values."""
    for case in query.find_all(exp.Case):
        branches = [_branch(case, branch) for branch in case.args["ifs"]]
        columns = {branch[0] for branch in branches if branch}
        if not all(branches) or len(columns) != 1:
            continue
        (column,) = columns
        places = {
            (table.name, own.name)
            for alias, table in sources
            for own in table.columns
            if own.name.lower() == column.name.lower() and column.table.lower() in ("", alias)
        }
        if len(places) == 1:
            yield places.pop(), {branch[1]: branch[2] for branch in branches if branch}


def _branch(case: exp.Case, branch: exp.If) -> tuple[exp.Column, str, str] | None:
    """Returns the column, code and label of `WHEN column = code THEN 'label'`."""
    test = branch.this.unnest()
    tested, code = (case.this, test) if case.this else (test.this, test.expression)
    if not (case.this or isinstance(test, exp.EQ)):
        return None
    tested, code, label = map(_bare, (tested, code, branch.args["true"]))
    if isinstance(tested, exp.Column) and isinstance(code, exp.Literal) and label.is_string:
        return tested, code.name, label.name
    return None


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node
