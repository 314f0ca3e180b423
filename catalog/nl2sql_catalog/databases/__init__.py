"""Connects to each kind of database, and reads its schema and samples of its values."""
