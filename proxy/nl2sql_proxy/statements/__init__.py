"""Finds the questions in a query string, in any dialect."""
