"""Matches calls against `[guard] allow_functions`, in whose names `*` stands for any characters."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from nl2sql_catalog.schema import TableName


def is_listed(function: TableName, allowed: Iterable[TableName]) -> bool:
    return any(
        schema == function.schema and (name == function.name or _fits(function.name, name))
        for schema, name in allowed
    )


def patterns(allowed: Iterable[TableName]) -> list[TableName]:
    return [entry for entry in allowed if "*" in entry.name]


def names_any(sql: str, allowed: Iterable[TableName]) -> bool:
    """True if the name of a function that is listed in full stands anywhere in the SQL."""
    return any(name.lower() in sql.lower() for _, name in allowed if "*" not in name)


def _fits(name: str, pattern: str) -> bool:
    return "*" in pattern and fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))
