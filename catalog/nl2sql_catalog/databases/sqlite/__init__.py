"""Reads what an SQLite file holds."""
