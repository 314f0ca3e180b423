"""Gives the columns of an answer names that are unique, and short enough for any database."""

from nl2sql_catalog.errors import QueryError
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect

LONGEST_NAME_BYTES = 63


async def with_unique_columns(
    checked: CheckedQuery, session: CallerSession, dialect: Dialect
) -> tuple[CheckedQuery, int]:
    """Returns the query with unique column names, and the number of its columns."""
    names = await session.column_names(checked.sql)
    if not names:
        raise QueryError("the query selects no column")
    if (unique := _unique(names)) != names:
        # A `*` lets new columns through, but a query of a system catalog may have none.
        cells = "*" if checked.selects_all else ", ".join(map(dialect.name, unique))
        checked = await session.check(dialect.rename_columns(checked.sql, unique, cells), None)
    return checked, len(names)


def _unique(names: list[str]) -> list[str]:
    """Numbers repeated names, so name and Name become name and Name_2, and cuts long ones."""
    given = {name.lower() for name in names}
    result: dict[str, str] = {}
    for name in names:
        candidate, number = _cut(name, LONGEST_NAME_BYTES), 1
        while candidate.lower() in result or (number > 1 and candidate.lower() in given):
            number += 1
            candidate = f"{_cut(name, LONGEST_NAME_BYTES - 5)}_{number}"
        result[candidate.lower()] = candidate
    return list(result.values())


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore").rstrip() or "column"
