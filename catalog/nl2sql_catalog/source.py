"""What the indexer needs from a database, whichever kind it is."""

from contextlib import AbstractAsyncContextManager
from typing import Protocol

from nl2sql_catalog.schema import Table


class Reader(Protocol):
    """One connection of the login that builds the index."""

    async def fingerprint(self) -> str:
        """Returns a cheap value that changes whenever the schema does."""

    async def tables(self) -> list[Table]: ...

    async def sample(self, table: Table, values_kept: int) -> Table:
        """Returns the table with its columns' profiles, or with the reason why it has none."""


class Source(Protocol):
    """A database server or file, whose databases the indexer can open by name."""

    def open(self, database: str) -> AbstractAsyncContextManager[Reader]: ...
