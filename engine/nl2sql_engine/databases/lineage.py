"""Follows a column down through subqueries and CTEs, to the stored columns that it comes from."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from nl2sql_engine.databases.select_scope import QueryContext, SelectScope

Origin = tuple[exp.Table, str]
"""One use of a stored table, and the name of a column of it in lower case."""


def cte_named_by(node: exp.Table, dialect: str) -> exp.CTE | None:
    """Returns the CTE that a name means. Within `WITH orders AS (...)`, orders is the table."""

    def folded(name: exp.Expr) -> str:
        keeps_case = dialect == "mysql" or (dialect == "postgres" and name.args.get("quoted"))
        return name.name if keeps_case else name.name.lower()

    inner: exp.Expr = node
    while not node.db and (outer := inner.parent):
        clause = outer if isinstance(outer, exp.With) else outer.args.get("with_")
        ctes: list[exp.CTE] = clause.expressions if clause and clause is not inner else []
        if isinstance(outer, exp.With):
            ctes = outer.expressions[: None if outer.args.get("recursive") else inner.index]
        for cte in ctes:
            if folded(cte.args["alias"].this) == folded(node.this):
                return cte
        inner = outer
    return None


@dataclass(frozen=True)
class Lineage:
    """One search for the origins of a column."""

    context: QueryContext
    _seen: set[tuple[int, str]] = field(default_factory=set)

    def of(self, column: exp.Column) -> Iterator[Origin]:
        select, name = column.parent_select, column.name.lower()
        while select:
            holders = [n for n in self._sources(select, column.table) if self._may_have(n, name)]
            for node in holders:
                yield from self._in_source(node, name)
            select = None if holders else select.parent_select

    def _sources(self, select: exp.Select, alias: str) -> list[exp.Expr]:
        sources = SelectScope(select, self.context).sources
        return [source.node for source in sources if alias.lower() in ("", source.alias)]

    def _definition(self, node: exp.Expr) -> exp.Expr | None:
        """Returns the CTE or the subquery behind a source, or None for a stored table."""
        return cte_named_by(node, self.context.dialect) if isinstance(node, exp.Table) else node

    def _may_have(self, node: exp.Expr, name: str) -> bool:
        is_stored = isinstance(node, exp.Table) and not self._definition(node)
        table = self.context.table(node) if is_stored and isinstance(node, exp.Table) else None
        return table is None or any(column.name.lower() == name for column in table.columns)

    def _in_source(self, node: exp.Expr, name: str) -> Iterator[Origin]:
        if (id(node), name) in self._seen:  # A recursive CTE leads back to itself.
            return
        self._seen.add((id(node), name))
        if not (definition := self._definition(node)):
            assert isinstance(node, exp.Table)
            yield node, name
            return
        if not (branches := _branches(definition.this)):
            return
        names = node.alias_column_names or definition.alias_column_names
        names = [each.lower() for each in names or branches[0].named_selects]
        for select in branches:
            is_listed = name in names and len(select.selects) == len(names)
            for item in [select.selects[names.index(name)]] if is_listed else select.selects:
                yield from self._in_output(item, select, name, is_named=is_listed)

    def _in_output(
        self, item: exp.Expr, select: exp.Select, name: str, *, is_named: bool
    ) -> Iterator[Origin]:
        if item.is_star:
            for node in self._sources(select, item.text("table")):
                yield from self._in_source(node, name)
        elif is_named or item.alias_or_name.lower() == name:
            for column in item.find_all(exp.Column):
                # A total or a rank says nothing of one row's value.
                if column.find_ancestor(exp.Select, exp.Window, exp.AggFunc) is select:
                    yield from self.of(column)


def _branches(query: exp.Expr | None) -> list[exp.Select]:
    if isinstance(query, exp.SetOperation):
        return _branches(query.this) + _branches(query.expression)
    if isinstance(query, exp.Subquery):
        return _branches(query.this)
    return [query] if isinstance(query, exp.Select) else []
