"""Follows personal columns through views. Where their way is not known, all may be personal."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from nl2sql_catalog.index.view_query import Sources, view_query
from nl2sql_catalog.profiling.personal_data import is_key_name, is_value_column
from nl2sql_catalog.schema import Place, Table, TableName


@dataclass(frozen=True)
class PersonalColumns:
    """The columns that hold personal data: by recognition, by declaration, or through a view."""

    tables: Mapping[TableName, Table]
    declared: Collection[Place] = ()
    _known: dict[TableName, set[str]] = field(default_factory=dict, init=False)

    def of(self, table: Table) -> set[str]:
        if table.name not in self._known:
            # This stands while it is being worked out, for a view that reads itself.
            self._known[table.name] = {c.name for c in table.columns if not c.is_cleared}
            self._known[table.name] = self._own(table) | self._shown_by(table)
        return self._known[table.name]

    def names_in(self, query: exp.Expr, sources: Sources) -> set[str]:
        """Returns the names, in lower case, under which personal data can appear in a query."""
        names = {name.lower() for _, table in sources for name in self.of(table)}
        names |= {
            column.name.lower()
            for _, table in sources
            for column in table.columns
            if any(part.personal for part in column.parts)
        }
        aliases: list[tuple[str, exp.Expr]] = [(a.alias, a) for a in query.find_all(exp.Alias)]
        for union in query.find_all(exp.SetOperation):
            items = list(outputs(union))
            aliases += [(a.alias_or_name, b) for n, a in items for m, b in items if n == m]
        while new := {name.lower() for name, item in aliases if uses(item, names)} - names:
            names |= new
        return names

    def _own(self, table: Table) -> set[str]:
        # Without a sample it is not known whether pairs of a name and a value hold a password.
        may_hide_secrets = table.protected and any(is_key_name(c.name) for c in table.columns)
        return {
            column.name
            for column in table.columns
            if column.personal
            or (table.name, column.name) in self.declared
            or (may_hide_secrets and is_value_column(column) and not column.is_cleared)
        }

    def _shown_by(self, view: Table) -> set[str]:
        if view.kind not in ("view", "materialized view"):
            return set()
        uncleared = {column.name for column in view.columns if not column.is_cleared}
        if (parsed := view_query(view, self.tables)) is None:
            return uncleared
        query, sources = parsed
        if not (names := self.names_in(query, sources)):
            return set()
        if is_opaque(query, sources, names):
            return uncleared
        if any(item.is_star for _, item in outputs(query)):
            plain = _column_names(sources) | {a.alias.lower() for a in query.find_all(exp.Alias)}
            return {name for name in uncleared if name.lower() not in plain - names}
        shown = {place for place, item in outputs(query) if uses(item, names)}
        return uncleared & {c.name for place, c in enumerate(view.columns) if place in shown}


def is_opaque(query: exp.Expr, sources: Sources, names: Collection[str]) -> bool:
    """True if a value can pass through the query without the name of its column."""
    aliases = list(query.find_all(exp.TableAlias))
    row_names = {alias.name.lower() for alias in aliases} | {alias for alias, _ in sources}
    stars = (
        star.parent if isinstance(star.parent, exp.Column) else star
        for star in query.find_all(exp.Star)
        if not isinstance(star.parent, exp.Count)
    )
    row_functions = (
        node
        for node in query.find_all(exp.Table, exp.Unnest, exp.Lateral)
        if not isinstance(node.this, exp.Identifier | exp.Subquery)
    )
    return (
        any(alias.columns for alias in aliases)
        or any(not isinstance(s.parent, exp.Select) or query.find(exp.SetOperation) for s in stars)
        or uses(query, row_names - _column_names(sources))
        or any(uses(node, names) for node in row_functions)
    )


def outputs(query: exp.Expr) -> Iterator[tuple[int, exp.Expr]]:
    """Yields each item of the select list with its position, for each branch of a UNION."""
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        yield from (*outputs(query.this), *outputs(query.expression))
    else:
        yield from enumerate(query.expressions)


def uses(node: exp.Expr, names: Collection[str]) -> bool:
    return any(column.name.lower() in names for column in node.find_all(exp.Column))


def _column_names(sources: Sources) -> set[str]:
    return {column.name.lower() for _, table in sources for column in table.columns}
