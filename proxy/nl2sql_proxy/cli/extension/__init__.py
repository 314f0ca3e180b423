"""The installer of the PostgreSQL extension."""
