"""The one filter between the index and a caller: it decides what the caller may be told."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.index.personal_columns import PersonalColumns
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.schema import Access, Column, Fact, ForeignKey, Place, Table, TableName


@dataclass(frozen=True)
class Visibility:
    """What one caller may see of a catalog right now. The index may be older than that."""

    catalog: Catalog
    access: Mapping[TableName, Access]
    show_values: bool
    personal: Collection[Place]
    """The columns that the knowledge file declares personal."""

    @cached_property
    def personal_columns(self) -> PersonalColumns:
        return PersonalColumns(self.catalog.tables, self.personal)

    def allows(self, fact: Fact) -> bool:
        places = [(fact.table, fact.column), *fact.names]
        if not all(map(self.may_read, places)) or any(map(self.is_protected, fact.rows_of)):
            return False
        if (fact.rows_of or fact.quotes_values) and any(place in self.personal for place in places):
            return False
        return self.show_values or not (fact.quotes_values or fact.rows_of)

    def allows_value(self, found: StoredValue) -> bool:
        place = (found.table, found.column)
        if not (self.show_values and self.may_read(place)) or place in self.personal:
            return False
        if not self.access[found.table].protected:
            return True
        column = self.catalog.tables[found.table].column(found.column)
        return bool(column and found.value in column.labels)  # Enum labels belong to no row.

    def may_read(self, place: Place) -> bool:
        table, column = place
        return table in self.access and (not column or self.access[table].allows(column))

    def is_protected(self, name: TableName) -> bool:
        indexed, access = self.catalog.tables.get(name), self.access.get(name)
        return indexed is None or access is None or indexed.protected or access.protected

    def exists(self, place: Place) -> bool:
        table = self.catalog.tables.get(place[0])
        return bool(table and (not place[1] or table.column(place[1])))

    def table(self, name: TableName, more_keys: Iterable[ForeignKey] = ()) -> Table:
        """Returns a table without the columns, values and keys that the caller may not see."""
        table, access = self.catalog.tables[name], self.access[name]
        known = {replace(key, inferred=True) for key in table.foreign_keys}
        keys = (*table.foreign_keys, *(key for key in more_keys if key not in known))

        def readable(key: tuple[str, ...]) -> tuple[str, ...]:
            return key if all(map(access.allows, key)) else ()

        if self.is_protected(name):
            table = replace(table, protected=True, rows=None)
            personal = self.personal_columns.of(table)
            marked = (replace(c, personal=c.name in personal) for c in table.columns)
            table = replace(table, columns=tuple(marked))
        return replace(
            table,
            columns=tuple(self._column(name, c) for c in table.columns if access.allows(c.name)),
            primary_key=readable(table.primary_key),
            unique_keys=tuple(filter(readable, table.unique_keys)),
            partition_key=readable(table.partition_key),
            foreign_keys=tuple(key for key in keys if self._allows_key(name, key)),
            checks=(),  # These and the definition reach a prompt only as facts.
            definition=None,
        )

    def _column(self, table: TableName, column: Column) -> Column:
        if not self.show_values:
            return replace(column.without_sample(), labels=())
        if (table, column.name) in self.personal:
            return replace(column.without_sample(), personal=True, is_cleared=False)
        return column.without_sample() if self.access[table].protected else column

    def _allows_key(self, table: TableName, key: ForeignKey) -> bool:
        places = [(table, name) for name in key.columns]
        places += [(key.parent, name) for name in key.parent_columns]
        if not all(map(self.may_read, places)):
            return False
        # An inferred key may rest on values that have been protected since.
        ends = (table, key.parent)
        return not key.inferred or not any(
            self.access[end].protected and not self.catalog.tables[end].protected for end in ends
        )
