"""Collects what the sources of a draft give, and what they cannot."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Place, TableName
from nl2sql_proxy.knowledge.check import Checker
from nl2sql_proxy.knowledge.entries import FileEntry


@dataclass
class Collection:
    """The entries of a draft so far, with their names spelled as the database has them."""

    checker: Checker
    personal: Container[Place]
    """The columns that the file in force declares personal."""
    entries: list[tuple[str, FileEntry]] = field(default_factory=list)
    """Each has the words that say where it comes from."""
    left_out: list[str] = field(default_factory=list)

    def add(self, origin: str, entry: FileEntry) -> None:
        self.entries.append((origin, entry))

    def leave_out(self, origin: str, reason: str) -> None:
        self.left_out.append(f"{origin}: {reason}")

    @contextmanager
    def listing_failure(self, origin: str) -> Iterator[None]:
        try:
            yield
        except BadInput as error:
            self.leave_out(origin, error.message)

    def table(self, schema: str, name: str, *, is_schema_certain: bool = False) -> TableName:
        """Finds a table. Another tool's schema is often not the database's, as in development."""
        tables = self.checker.names.tables
        if len(found := tables.all(f"{schema}.{name}")) == 1:
            return found[0][0]
        schemas = {table.name.schema.lower() for table in self.checker.context.tables}
        if is_schema_certain and schema.lower() in schemas:
            raise BadInput(f"there is no table {schema}.{name}")
        alike = [table for table, _ in tables.all(name)]
        if len(on_path := [t for t in alike if t not in self.checker.context.off_path]) == 1:
            return on_path[0]
        if len(alike) > 1:
            choices = " or ".join(map(str, alike))
            raise BadInput(f"{name} could be {choices}; put one on the login's search path")
        return tables.find(name)[0]

    def table_name(self, table: TableName) -> str:
        return self.checker.names.tables.shortest((table, ""))

    def column_name(self, table: TableName, column: str) -> str:
        columns = self.checker.names.columns
        return columns.shortest(columns.find(f"{table}.{column}"))
