"""Reading the catalog of a PostgreSQL server."""
