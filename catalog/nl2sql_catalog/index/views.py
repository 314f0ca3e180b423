"""Reads a view's definition: what it names, and the labels that its CASEs give to codes."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp

from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.schema import Place, Table, TableName, ViewText

LONGEST_DEFINITION = 10_000
DEEPEST_VIEW = 5
_MAY_HOLD_SECRET = re.compile(r"dblink|crypt|hmac|passw|secret", re.IGNORECASE).search
_IS_PLAIN = re.compile(r"[a-z_][a-z0-9_]*").fullmatch

Sources = list[tuple[str, Table]]


@dataclass(frozen=True)
class View:
    """A view's definition, in which every table is known."""

    sql: str
    names: tuple[Place, ...]
    """The tables that it reads, and every column of theirs that it may use."""
    labels: Mapping[Place, Mapping[str, str]]


def read_view(view: Table, tables: Mapping[TableName, Table]) -> View | None:
    """Returns None if the definition cannot be understood whole, or may quote personal data."""
    if (query := _query(view)) is None or (sources := _sources(view, query, tables)) is None:
        return None
    assert view.definition
    personal = _personal_names(query, sources, tables, (), DEEPEST_VIEW)
    if _quotes_personal_data(query, personal) or _selects_personal_text(view, query):
        return None
    words = {name.name.lower() for name in query.find_all(exp.Identifier)}
    has_star = any(not isinstance(star.parent, exp.Count) for star in query.find_all(exp.Star))
    names = [(table.name, "") for _, table in sources] + [
        (table.name, column.name)
        for _, table in sources
        for column in table.columns
        if has_star or column.name.lower() in words
    ]
    sql = query.sql(view.definition.dialect, comments=False)
    return View(" ".join(sql.split()), tuple(dict.fromkeys(names)), dict(_labels(query, sources)))


def personal_columns(
    table: Table,
    tables: Mapping[TableName, Table],
    declared: Collection[Place],
    depth: int = DEEPEST_VIEW,
) -> set[str]:
    """Returns the columns that are personal, or that in a view may show one which is."""
    uncleared = [column for column in table.columns if not column.is_cleared]
    own = {c.name for c in table.columns if c.personal or (table.name, c.name) in declared}
    if table.kind not in ("view", "materialized view"):
        return own
    query = _query(table) if depth else None
    if query is None or (sources := _sources(table, query, tables)) is None:
        return own | {column.name for column in uncleared}
    names = _personal_names(query, sources, tables, declared, depth)
    shown = {place for place, item in _outputs(query) if _uses(item, names)}
    # After a *, a list of new names or a whole row, it is not known where a value ends up.
    renames = any(alias.columns for alias in query.find_all(exp.TableAlias))
    has_star = any(item.is_star for _, item in _outputs(query))
    has_row = _uses(query, {alias for alias, _ in sources} - _column_names(sources))
    if names and (renames or has_star or has_row):
        return own | {column.name for column in uncleared}
    return own | {
        c.name for place, c in enumerate(table.columns) if place in shown and c in uncleared
    }


def _query(view: Table) -> exp.Expr | None:
    return _parsed(view.definition) if view.definition else None


def _sources(view: Table, query: exp.Expr, tables: Mapping[TableName, Table]) -> Sources | None:
    """Returns the tables that a view reads, each with its alias, or None if one is unknown."""
    ctes = {cte.alias for cte in query.find_all(exp.CTE)}
    sources = []
    for node in query.find_all(exp.Table):
        if table := _find(node, view.name.schema, tables):
            sources.append((node.alias_or_name.lower(), table))
        elif isinstance(node.this, exp.Identifier) and (node.db or node.name not in ctes):
            return None
    return sources


def _column_names(sources: Sources) -> set[str]:
    return {column.name.lower() for _, table in sources for column in table.columns}


def _outputs(query: exp.Expr) -> Iterator[tuple[int, exp.Expr]]:
    """Yields each item of the select list with its position, for each branch of a UNION."""
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        yield from (*_outputs(query.this), *_outputs(query.expression))
    else:
        yield from enumerate(query.expressions)


def _uses(node: exp.Expr, names: Collection[str]) -> bool:
    return any(column.name.lower() in names for column in node.find_all(exp.Column))


def _personal_names(
    query: exp.Expr,
    sources: Sources,
    tables: Mapping[TableName, Table],
    declared: Collection[Place],
    depth: int,
) -> set[str]:
    """Returns the names, in lower case, under which personal columns can appear in a query."""
    distinct = {table.name: table for _, table in sources}.values()
    names = {n.lower() for t in distinct for n in personal_columns(t, tables, declared, depth - 1)}
    aliases: list[tuple[str, exp.Expr]] = [(item.alias, item) for item in query.find_all(exp.Alias)]
    for union in query.find_all(exp.SetOperation):
        items = list(_outputs(union))
        aliases += [(one.alias_or_name, other) for n, one in items for m, other in items if n == m]
    while new := {name.lower() for name, item in aliases if _uses(item, names)} - names:
        names |= new
    return names


def _selects_personal_text(view: Table, query: exp.Expr) -> bool:
    places = {place for place, column in enumerate(view.columns) if column.personal}
    items = (item for place, item in _outputs(query) if place in places)
    return any(text.name.strip() for item in items for text in item.find_all(exp.Literal))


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
