"""Fixes of names: misspelled, on the wrong table, or ambiguous."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import OSA
from sqlglot import exp

from nl2sql_catalog.words import stem, stems
from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, Source, scopes
from nl2sql_engine.repair.fix import on_a_copy

SHORTEST_MISSPELLED = 5
_IMPLICIT_COLUMNS = ("rowid", "oid", "ctid", "user", "current_user", "current_role")


@on_a_copy
def spell_tables(query: exp.Expr, context: QueryContext) -> None:
    """Letter case counts on PostgreSQL and MySQL."""
    ctes = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for node in query.find_all(exp.Table):
        if isinstance(node.this, exp.Identifier) and node.name.lower() not in ctes:
            name = _meant(node.name, (table.name.name for table in context.tables))
            if name and not _finds(node.this, name, context):
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
                node.set("this", context.identifier(name))


@on_a_copy
def spell_columns(query: exp.Expr, context: QueryContext) -> None:
    for scope in scopes(query, context):
        for column in scope.columns():
            owner = scope.named(column.table)
            sources = [owner] if owner else scope.sources
            name = _meant(
                column.name, (c.name for s in sources if s.table for c in s.table.columns)
            )
            is_unknown = (
                scope.is_unresolved(column) and column.name.lower() not in context.column_names
            )
            is_text = column.this.quoted and isinstance(column.parent, exp.Predicate)
            is_other_case = name and name.lower() == column.name.lower()
            # What the question itself calls it is no slip, as in country for county.
            is_meant = name and context.is_said(column.name) and stems(column.name) != stems(name)
            is_sure = is_other_case or (is_unknown and not is_text and not is_meant)
            if name and is_sure and not _finds(column.this, name, context):
                column.set("this", context.identifier(name))


@on_a_copy
def move_columns(query: exp.Expr, context: QueryContext) -> None:
    """A column that is written on a table which lacks it goes to the one that has it."""
    for scope in filter(lambda scope: scope.is_plain, scopes(query, context)):
        for column in scope.columns():
            if column.table and scope.is_unresolved(column) and not _is_in_join_test(column):
                holders = scope.holders(column.name)
                by_name = [s for s in holders if s.node.name.lower() == column.table.lower()]
                names_other = any(
                    t.name.name.lower() == column.table.lower() for t in context.tables
                )
                if not (by_name or scope.named(column.table)) and names_other:
                    continue  # That table is missing from the query.
                if owner := _only(scope, by_name or holders, column.name):
                    column.set("table", owner.qualifier)


@on_a_copy
def qualify_ambiguous(query: exp.Expr, context: QueryContext) -> None:
    for scope in scopes(query, context):
        if any(join.args.get("using") or join.method for join in scope.joins):
            continue
        selected = {item.output_name.lower() for item in scope.select.expressions}
        for column in scope.columns():
            is_output = column.name.lower() in selected and isinstance(column.parent, exp.Ordered)
            holders = [] if column.table or is_output else scope.holders(column.name)
            if len(holders) > 1 and (owner := _only(scope, holders, column.name)):
                column.set("table", owner.qualifier)


def is_implicit(column: exp.Column) -> bool:
    return column.name.lower() in _IMPLICIT_COLUMNS


def _only(scope: SelectScope, holders: list[Source], name: str) -> Source | None:
    """The one source with this column, or any of several where joins make them equal."""
    places = {(source, name.lower()) for source in holders}
    return holders[0] if holders and places <= scope.equals((holders[0], name.lower())) else None


def _is_in_join_test(column: exp.Column) -> bool:
    """Moved, it could be compared with a column of its own table, and join nothing."""
    test = column.parent
    is_pair = isinstance(test, exp.EQ) and all(
        isinstance(n, exp.Column) for n in test.iter_expressions()
    )
    return is_pair and isinstance(column.find_ancestor(exp.Join, exp.Select), exp.Join)


def _finds(written: exp.Identifier, name: str, context: QueryContext) -> bool:
    if context.dialect != "postgres":
        return written.name.lower() == name.lower()
    return (written.name if written.quoted else written.name.lower()) == name


def _meant(written: str, names: Iterable[str]) -> str | None:
    """Returns the only name that differs by case, or else by underscores, an ending or one typo."""

    def bare(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower())

    def is_slip(name: str) -> bool:
        is_long = len(bare(name)) >= SHORTEST_MISSPELLED and not re.search(r"\d", name + written)
        # A changed letter can make another word, as in min_age and max_age or west and best.
        is_substitution = len(name) == len(written) and sorted(bare(name)) != sorted(bare(written))
        return is_long and not is_substitution and OSA.distance(bare(name), bare(written)) == 1

    candidates = set(names)
    for alike in (
        lambda name: name == written,
        lambda name: name.lower() == written.lower(),
        lambda name: bare(name) == bare(written),
        lambda name: (
            stem(bare(name)) == stem(bare(written))
            and written.lower().endswith("s") != name.lower().endswith("s")
        ),
        is_slip,
    ):
        if found := list(filter(alike, candidates)):
            return found[0] if len(found) == 1 else None
    return None
