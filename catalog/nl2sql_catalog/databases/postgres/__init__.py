"""Reads what a PostgreSQL database holds."""
