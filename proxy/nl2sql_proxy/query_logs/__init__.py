"""Readers of the files in which past queries stand."""
