"""A private PostgreSQL server, installed and started on first use."""
