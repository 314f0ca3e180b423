"""Serves an SQLite file to PostgreSQL clients."""
