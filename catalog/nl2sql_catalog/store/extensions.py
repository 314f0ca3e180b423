"""The databases in which the extension is installed, and how each proves it."""

from dataclasses import dataclass

from nl2sql_catalog.store.store import Store


@dataclass(frozen=True)
class ExtensionRegistry:
    """The store's list of installed extensions, each with the verifier of its secret."""

    store: Store
    source: str

    async def add(self, database: str, name: str, verifier: str) -> None:
        async with self.store.connection() as connection:
            await connection.execute(
                "INSERT INTO nl2sql.extensions (name, source, database, verifier)"
                " VALUES ($1, $2, $3, $4)",
                name,
                self.source,
                database,
                verifier,
            )

    async def remove(self, database: str, *, only: str | None = None, but: str = "") -> None:
        async with self.store.connection() as connection:
            await connection.execute(
                "DELETE FROM nl2sql.extensions WHERE (source, database) = ($1, $2)"
                " AND name = coalesce($3, name) AND name <> $4",
                self.source,
                database,
                only,
                but,
            )

    async def verifier(self, database: str, name: str) -> str | None:
        """Returns the verifier of a secret, but only for the database that it was made for."""
        async with self.store.connection() as connection:
            verifier: str | None = await connection.fetchval(
                "SELECT verifier FROM nl2sql.extensions"
                " WHERE (source, database, name) = ($1, $2, $3)",
                self.source,
                database,
                name,
            )
        return verifier
