"""Finds the tables that a question needs, and writes them out for a prompt."""
