"""Runs the fixes in order."""

from contextlib import suppress
from dataclasses import dataclass

from sqlglot import ErrorLevel, UnsupportedError, exp

from nl2sql_engine.databases.parsing import LONGEST_STUDIED, readings
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.repair import dialects, grouping, joins, names
from nl2sql_engine.repair.fix import Fix
from nl2sql_engine.repair.keywords import quote_keywords

_MOVE_COLUMNS = (names.move_columns, "moved a column to the table that has it")
PASSES: tuple[tuple[Fix, str], ...] = (
    (names.spell_tables, "spelled a table's name"),
    (dialects.translate_quotes, "translated quotes or operators"),
    (dialects.translate_functions, "translated a function"),
    (names.spell_columns, "spelled a column's name"),
    (joins.join_by_keys, "joined by the key"),
    _MOVE_COLUMNS,
    (joins.add_missing_joins, "joined a missing table"),
    _MOVE_COLUMNS,
    (names.qualify_ambiguous, "named the table of an ambiguous column"),
    (dialects.round_floats, "rounded a float as a numeric"),
    (grouping.complete_group_by, "completed GROUP BY"),
)
"""Each fix, with the words that tell a user what it did."""


@dataclass(frozen=True)
class Fixed:
    """SQL after some fixes, with what was done to it."""

    sql: str
    steps: tuple[str, ...]


def fixes(sql: str, context: QueryContext) -> list[Fixed]:
    """Returns rejected SQL as it stands after each fix that changed it.

    The first that the database accepts is to be taken, so that no more is changed than must be.
    """
    found: list[Fixed] = []
    steps: list[str] = []
    if len(sql) > LONGEST_STUDIED:
        return found
    if (quoted := quote_keywords(sql, context)) != sql:
        sql, steps = quoted, ["quoted a column whose name is a keyword"]
        found.append(Fixed(sql, tuple(steps)))

    def keep(query: exp.Expr, step: str) -> None:
        steps.append(step)
        text = query.sql(context.dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
        found.append(Fixed(text, tuple(dict.fromkeys(steps))))

    query, is_own = next(readings(sql, context.dialect), (None, True))
    with suppress(UnsupportedError, RecursionError):
        if query is None or not dialects.reprints_faithfully(sql, query, context.dialect):
            return found
        if not is_own or dialects.has_foreign_words(sql, query, context.dialect):
            keep(query, "translated another dialect's syntax")
        for fix, step in PASSES:
            if (fixed := fix(query, context)) != query:
                keep(fixed, step)
            query = fixed
    return found
