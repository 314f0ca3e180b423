"""Drafting from a dbt project, as its folder or its manifest has it."""
