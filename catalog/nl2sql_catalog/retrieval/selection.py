"""What one question's prompt shows of the schema."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.render import CUT_MARK, Renderer
from nl2sql_catalog.schema import Table


@dataclass(frozen=True)
class Selection:
    """The tables and values that a prompt shows for one question."""

    tables: tuple[Table, ...]
    """The tables, best first, each cut down to what the caller may see."""
    values: tuple[StoredValue, ...]
    """Stored values that the question mentions."""
    renderer: Renderer
    core: int
    directory: str = ""
    """The names of further tables."""
    unchanging: Literal["", "directory", "tables"] = ""
    """The part that every question of this caller gets alike, so that an endpoint can cache it."""
    common: tuple[Table, ...] = ()
    """For a small model, those of the tables that every question of this caller gets, with only
    the keys among themselves."""

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.common_text, self.own_text]))

    @property
    def common_text(self) -> str:
        return "\n\n".join(self._rendered(self.common))

    @property
    def own_text(self) -> str:
        """The tables that are not common, and the keys that lead to them from the common ones."""
        common = {table.name for table in self.common}
        keys = [
            self.renderer.added_key(table, key)
            for table in self.tables
            for key in table.foreign_keys
            if table.name in common and key.parent not in common
        ]
        return "\n\n".join(self._rendered(t for t in self.tables if t.name not in common) + keys)

    def _rendered(self, tables: Iterable[Table]) -> list[str]:
        """Sorts by name, so that prompts share a prefix that is cached."""
        return [self.renderer.table(t) for t in sorted(tables, key=lambda table: table.name)]

    @property
    def names(self) -> list[str]:
        return [self.renderer.table_name(table.name) for table in self.tables]

    @property
    def cut_descriptions(self) -> list[str]:
        """The names of the tables in which some description had to be cut."""
        texts = zip(self.names, map(self.renderer.table, self.tables), strict=True)
        return [name for name, text in texts if CUT_MARK in text]
