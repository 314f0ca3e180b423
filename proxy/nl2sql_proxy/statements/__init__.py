"""Finds the questions in a query string, and turns their answers into SQL to run."""
