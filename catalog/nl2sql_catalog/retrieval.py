"""Picks what a prompt says of the schema, from what the caller may read, within a budget."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from nl2sql_catalog.catalog import Catalog, StoredValue
from nl2sql_catalog.ranking import Scores, rank
from nl2sql_catalog.render import Renderer, Spelling, estimate_tokens
from nl2sql_catalog.schema import Access, Column, Table, TableName
from nl2sql_catalog.words import stems

MISFITS_BEFORE_STOPPING = 10


@dataclass(frozen=True)
class Selection:
    tables: tuple[Table, ...]
    """Best first, and cut down to what the caller may see."""
    values: tuple[StoredValue, ...]
    """Stored values that the question mentions."""
    renderer: Renderer

    @property
    def text(self) -> str:
        """In order of name, so that questions on one schema share a cached prompt prefix."""
        ordered = sorted(self.tables, key=lambda table: table.name)
        return "\n\n".join(map(self.renderer.table, ordered))

    @property
    def names(self) -> list[str]:
        return [self.renderer.table_name(table.name) for table in self.tables]


@dataclass(frozen=True)
class Retriever:
    catalog: Catalog
    access: Mapping[TableName, Access]
    spelling: Spelling
    show_values: bool = True

    def select(self, question: str, meanings: Scores, budget: int) -> Selection:
        """The whole visible schema if it fits; otherwise the best tables that do."""
        catalog = self.catalog
        visible = catalog.tables.keys() & self.access.keys()
        values = [found for found in catalog.values_in(question) if self._may_see(found)]
        keywords = catalog.keyword_scores(question)
        ranked = rank(visible, keywords, meanings, values, catalog.neighbours)
        renderer = Renderer(self.spelling, self.access)
        chosen: dict[TableName, Table] = {}
        room, misfits = budget, 0
        for name in ranked:
            table = self._as_seen(catalog.tables[name])
            if estimate_tokens(renderer.table(table)) > budget:
                table = _narrowed(table, question, values, renderer, budget // 2)
            cost = estimate_tokens(renderer.table(table)) + 1
            if cost <= room or not chosen:
                chosen[name] = table
                room -= cost
            elif (misfits := misfits + 1) == MISFITS_BEFORE_STOPPING:
                break
        tables = tuple(_with_keys_among(table, chosen) for table in chosen.values())
        return Selection(tables, tuple(v for v in values if v.table in chosen), renderer)

    def _may_see(self, found: StoredValue) -> bool:
        access = self.access.get(found.table)
        if not (self.show_values and access and access.allows(found.column)):
            return False
        # The index may be older than the table's protection. Enum labels belong to no row.
        columns = self.catalog.tables[found.table].columns
        return not access.protected or any(c.labels for c in columns if c.name == found.column)

    def _as_seen(self, table: Table) -> Table:
        access = self.access[table.name]
        columns = [column for column in table.columns if access.allows(column.name)]
        if access.protected or not self.show_values:
            columns = [replace(c, values=(), sampled=False, categorical=False) for c in columns]
        if not self.show_values:
            columns = [replace(column, labels=()) for column in columns]
        keys = (
            key
            for key in table.foreign_keys
            if key.parent in self.access
            and all(map(access.allows, key.columns))
            and all(map(self.access[key.parent].allows, key.parent_columns))
        )
        return replace(
            table,
            columns=tuple(columns),
            primary_key=table.primary_key if all(map(access.allows, table.primary_key)) else (),
            foreign_keys=tuple(keys),
            protected=table.protected or access.protected,
        )


def _with_keys_among(table: Table, chosen: Collection[TableName]) -> Table:
    return replace(table, foreign_keys=tuple(k for k in table.foreign_keys if k.parent in chosen))


def _narrowed(
    table: Table, question: str, values: list[StoredValue], renderer: Renderer, budget: int
) -> Table:
    """A very wide table keeps its keys, then the columns closest to the question."""
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    mentioned = {found.column for found in values if found.table == table.name}
    asked = set(stems(question))

    def relevance(column: Column) -> tuple[bool, bool, int]:
        shared = asked.intersection(stems(f"{column.name} {column.comment}"))
        return column.name in keys, column.name in mentioned, len(shared)

    kept = set()
    for column in sorted(table.columns, key=relevance, reverse=True):
        if (budget := budget - renderer.column_tokens(table, column)) < 0:
            break
        kept.add(column.name)
    return replace(
        table,
        columns=tuple(column for column in table.columns if column.name in kept),
        foreign_keys=tuple(key for key in table.foreign_keys if kept.issuperset(key.columns)),
    )
