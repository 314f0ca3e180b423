"""What one question's prompt shows of the schema."""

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

    @property
    def text(self) -> str:
        """The tables as text, sorted by name so that prompts share a prefix that is cached."""
        ordered = sorted(self.tables, key=lambda table: table.name)
        return "\n\n".join(map(self.renderer.table, ordered))

    @property
    def names(self) -> list[str]:
        return [self.renderer.table_name(table.name) for table in self.tables]

    @property
    def cut_descriptions(self) -> list[str]:
        """The names of the tables in which some description had to be cut."""
        texts = zip(self.names, map(self.renderer.table, self.tables), strict=True)
        return [name for name, text in texts if CUT_MARK in text]
