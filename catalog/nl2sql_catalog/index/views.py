"""Reads a view's definition: what it names, and the labels that its CASEs give to codes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.index.personal_columns import PersonalColumns, is_opaque, outputs, uses
from nl2sql_catalog.index.view_query import Sources, view_query
from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.schema import Place, Table

_MAY_HOLD_SECRET = re.compile(r"dblink|crypt|hmac|passw|secret", re.IGNORECASE).search


@dataclass(frozen=True)
class View:
    """A view's definition, in which every table is known."""

    sql: str
    names: tuple[Place, ...]
    """The tables that it reads, and every column of theirs that it may use."""
    labels: Mapping[Place, Mapping[str, str]]


def read_view(view: Table, personal: PersonalColumns) -> View | None:
    """Returns None if the definition cannot be understood whole, or may quote personal data."""
    parsed = view_query(view, personal.tables)
    if parsed is None or _quotes_personal_data(view, *parsed, personal):
        return None
    assert view.definition
    query, sources = parsed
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


def _quotes_personal_data(
    view: Table, query: exp.Expr, sources: Sources, personal: PersonalColumns
) -> bool:
    literals = [literal for literal in query.find_all(exp.Literal) if literal.name.strip()]
    calls = (
        call.name if isinstance(call, exp.Anonymous) else call.key
        for call in query.find_all(exp.Func)
    )
    if has_personal_content(text.name for text in literals) or any(map(_MAY_HOLD_SECRET, calls)):
        return True
    names, own = personal.names_in(query, sources), personal.of(view)
    if names and literals and (is_opaque(query, sources, names) or query.find(exp.Values)):
        return True
    places = {place for place, column in enumerate(view.columns) if column.name in own}
    items = {id(item) for place, item in outputs(query) if place in places}
    wholes = map(_whole_expression, literals)
    return any(id(whole) in items or uses(whole, names) for whole in wholes)


def _whole_expression(node: exp.Expr) -> exp.Expr:
    """Returns the item of a select list, or the one condition, in which a node stands."""
    while node.parent and not isinstance(node.parent, exp.Select | exp.Join | exp.And):
        node = node.parent
    if isinstance(node.parent, exp.And) and (case := node.find_ancestor(exp.Case)):
        return _whole_expression(case)
    return node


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
