"""Tells a user how an answer came about, and what its SQL and its rows say."""
