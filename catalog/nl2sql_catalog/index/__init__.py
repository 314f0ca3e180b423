"""Builds the index of one database, and keeps it up to date as the schema changes."""
