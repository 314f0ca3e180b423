"""Resolves the names in a parsed query: which of the caller's tables each SELECT reads."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Column, ForeignKey, Table, TableName
from nl2sql_catalog.words import split_words
from nl2sql_engine.databases.parsing import conjuncts


@dataclass(frozen=True)
class QueryContext:
    """All that a fix or a doubt may know of a query, which is only what the caller may see."""

    dialect: str
    tables: Collection[Table]
    spell: Callable[[str], str]
    values: Sequence[StoredValue] = ()
    """The stored values that the question mentions."""
    question: str = ""
    off_path: Collection[TableName] = ()
    """The tables that a name without a schema does not find."""

    @cached_property
    def column_names(self) -> set[str]:
        return {column.name.lower() for table in self.tables for column in table.columns}

    def table(self, node: exp.Table) -> Table | None:
        alike = [
            table
            for table in self.tables
            if table.name.name.lower() == node.name.lower()
            and node.db.lower() in ("", table.name.schema.lower())
        ]
        if len(alike) > 1 and not node.db:
            alike = [table for table in alike if table.name not in self.off_path]
        return alike[0] if len(alike) == 1 else None

    def is_said(self, text: str) -> bool:
        return f" {' '.join(split_words(text))} " in f" {' '.join(split_words(self.question))} "

    def identifier(self, name: str) -> exp.Identifier:
        return exp.to_identifier(name, quoted=self.spell(name) != name)


@dataclass(frozen=True, eq=False)
class Source:
    """One item of a FROM clause, with the table that it reads."""

    node: exp.Expr
    table: Table | None
    """It is None for a subquery, a CTE or an unknown name, which may have any column."""

    @property
    def alias(self) -> str:
        return self.node.alias_or_name.lower()

    @property
    def qualifier(self) -> exp.Identifier:
        alias = self.node.args.get("alias")
        name: exp.Identifier = (alias or self.node).this.copy()
        return name

    @property
    def stored_table(self) -> exp.Table:
        """A copy of its name and alias, for a query of this table alone."""
        parts = {key: self.node.args.get(key) for key in ("this", "db", "alias")}
        return exp.Table(**{key: part.copy() for key, part in parts.items() if part})

    def column(self, name: str) -> Column | None:
        columns = self.table.columns if self.table else ()
        return next((column for column in columns if column.name.lower() == name.lower()), None)


SourceColumn = tuple[Source, str]
"""A column of a source, by its name in lower case."""


@dataclass(frozen=True)
class SelectScope:
    """One SELECT, with the sources in which its column names are resolved."""

    select: exp.Select
    context: QueryContext

    @cached_property
    def sources(self) -> list[Source]:
        clauses = [self.select.args.get("from_"), *self.joins]
        ctes = {cte.alias.lower() for cte in self.select.root().find_all(exp.CTE)}
        return [
            Source(node, self.context.table(node) if _is_stored(node, ctes) else None)
            for node in (clause.this for clause in clauses if clause)
        ]

    @property
    def joins(self) -> list[exp.Join]:
        return list(self.select.args.get("joins") or [])

    @cached_property
    def in_reach(self) -> list[Source]:
        """The SELECT's own sources, and then those of the queries around it."""
        outer = self.select.parent_select
        return self.sources + (SelectScope(outer, self.context).in_reach if outer else [])

    @property
    def is_plain(self) -> bool:
        """True if it reads known tables only, so that a missing column is surely missing."""
        return bool(self.sources) and all(source.table for source in self.sources)

    def own(self, *kinds: type[exp.Expr]) -> list[exp.Expr]:
        """Returns the SELECT's nodes of these kinds, leaving out those of its subqueries."""
        return [node for node in self.select.find_all(*kinds) if node.parent_select is self.select]

    def columns(self) -> list[exp.Column]:
        """Returns its column references, but not `t.*` or a use of its own output names."""
        outputs = {item.alias.lower() for item in self.select.expressions if item.alias}
        return [
            node
            for node in self.own(exp.Column)
            if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier)
            if node.table or node.name.lower() not in outputs or _is_selected(node, self.select)
        ]

    def named(self, alias: str) -> Source | None:
        return next((source for source in self.in_reach if source.alias == alias.lower()), None)

    def holders(self, name: str) -> list[Source]:
        return [source for source in self.sources if source.column(name)]

    def is_unresolved(self, column: exp.Column) -> bool:
        """True if the database will surely fail to find the column."""
        candidates = [self.named(column.table)] if column.table else self.in_reach
        return not any(s and (s.table is None or s.column(column.name)) for s in candidates)

    def place(self, node: exp.Expr) -> SourceColumn | None:
        if not isinstance(node, exp.Column):
            return None
        holders = [s for s in self.holders(node.name) if node.table.lower() in ("", s.alias)]
        return (holders[0], node.name.lower()) if len(holders) == 1 else None

    def owner(self, column: exp.Column) -> Source | None:
        """Returns the column's source, which may be a subquery, if it is one of this SELECT's."""
        if column.table:
            return next((s for s in self.sources if s.alias == column.table.lower()), None)
        place = self.place(column)
        return place[0] if place else None

    @property
    def conditions(self) -> list[exp.Expr]:
        """The conditions of its joins and of WHERE, split at each AND."""
        where = self.select.args.get("where")
        clauses = [*(join.args.get("on") for join in self.joins), where and where.this]
        return [test for clause in clauses if clause for test in conjuncts(clause)]

    def definition(self, node: exp.Expr) -> Column | None:
        place = self.place(node)
        return place[0].column(place[1]) if place else None

    def equalities(
        self, *, inner_only: bool = False
    ) -> Iterator[tuple[SourceColumn, SourceColumn]]:
        """Yields the pairs of columns of two sources that are equal in every row."""
        where = self.select.args.get("where")
        conditions = [j.args.get("on") for j in self.joins if not (inner_only and j.side)]
        for test in (
            t for c in filter(None, [*conditions, where and where.this]) for t in conjuncts(c)
        ):
            if isinstance(test, exp.EQ):
                one, other = self.place(test.this), self.place(test.expression)
                if one and other and one[0] is not other[0]:
                    yield one, other
        for place, join in enumerate(self.joins, 1):
            for name in [] if inner_only and join.side else join.args.get("using") or []:
                column, later = name.name.lower(), self.sources[place]
                for earlier in self.sources[:place]:
                    if earlier.column(column) and later.column(column):
                        yield (earlier, column), (later, column)

    def fixed_by(self, places: Iterable[SourceColumn]) -> set[SourceColumn]:
        return {equal for place in places for equal in self.equals(place)}

    def equals(self, place: SourceColumn) -> set[SourceColumn]:
        """Returns the columns that inner joins make equal to this one, itself among them."""
        found, pairs = {place}, list(self.equalities(inner_only=True))
        for _ in pairs:
            found |= {end for pair in pairs if found.intersection(pair) for end in pair}
        return found


def has_key(source: Source, places: Collection[SourceColumn]) -> bool:
    key = source.table.primary_key if source.table else ()
    return bool(key) and all((source, name.lower()) in places for name in key)


def scopes(query: exp.Expr, context: QueryContext) -> list[SelectScope]:
    return [SelectScope(select, context) for select in query.find_all(exp.Select)]


def keys_between(one: Table, other: Table) -> list[list[tuple[str, str]]]:
    """Returns each key that links them, as pairs of a column of `one` and one of `other`."""

    def pairs(key: ForeignKey) -> list[tuple[str, str]]:
        return list(zip(key.columns, key.parent_columns, strict=True))

    outward = [pairs(key) for key in one.foreign_keys if key.parent == other.name]
    inward = [pairs(key) for key in other.foreign_keys if key.parent == one.name]
    return outward + [[(b, a) for a, b in key] for key in inward]


def _is_stored(node: exp.Expr, ctes: Collection[str]) -> bool:
    if not (isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)):
        return False
    return bool(node.db or node.name.lower() not in ctes) and not node.alias_column_names


def _is_selected(node: exp.Expr, select: exp.Select) -> bool:
    while node.parent is not select and node.parent:
        node = node.parent
    return node.arg_key == "expressions"
