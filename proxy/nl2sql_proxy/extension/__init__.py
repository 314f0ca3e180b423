"""The service behind the PostgreSQL extension, and its installer."""
