"""Runs the repairs in order."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import ErrorLevel, UnsupportedError, exp

from nl2sql_engine.repair import (
    arithmetic,
    dialects,
    grouping,
    joins,
    multiplying,
    names,
    outputs,
    values,
)
from nl2sql_engine.repair.scope import Known

Edit = Callable[[exp.Expr, Known], None]


class Pass(NamedTuple):
    edit: Edit
    step: str
    """Says what it did."""
    mends_errors: bool = False
    """It is not let loose on SQL that the database accepts, whose names the index may lack."""


_MOVE_COLUMNS = Pass(
    names.move_columns, "moved a column to the table that has it", mends_errors=True
)
PASSES = (
    Pass(names.spell_tables, "spelled a table's name", mends_errors=True),
    Pass(dialects.translate_quotes, "translated quotes or operators", mends_errors=True),
    Pass(dialects.translate_functions, "translated a function", mends_errors=True),
    Pass(names.spell_columns, "spelled a column's name", mends_errors=True),
    Pass(joins.join_by_keys, "joined by the key"),
    _MOVE_COLUMNS,
    Pass(joins.add_missing_joins, "joined a missing table", mends_errors=True),
    _MOVE_COLUMNS,
    Pass(names.qualify_ambiguous, "named the table of an ambiguous column", mends_errors=True),
    Pass(grouping.complete_group_by, "completed GROUP BY"),
    Pass(multiplying.count_distinct_rows, "counted each row once"),
    Pass(values.move_values, "looked for a value in the column that holds it"),
    Pass(values.compare_null, "compared with IS NULL"),
    Pass(values.use_stored_values, "wrote a value as it is stored"),
    Pass(arithmetic.compare_date_parts, "compared a part of a date as a number"),
    Pass(arithmetic.join_texts, "joined texts instead of adding them"),
    Pass(values.divide_exactly, "kept the fraction of a ratio"),
    Pass(values.compare_floats, "allowed for the rounding of a float"),
    Pass(values.round_floats, "rounded a float as a numeric", mends_errors=True),
    Pass(outputs.drop_unasked, "left out a column that was not asked for"),
)


@dataclass(frozen=True)
class Repaired:
    sql: str
    """The very text that was given, if nothing was done."""
    steps: tuple[str, ...] = ()


def repair(sql: str, known: Known) -> Repaired:
    """Raises if the SQL would give a wrong number that no rule can mend."""
    query, is_own = next(dialects.readings(sql, known.dialect), (None, True))
    if query is None or (known.is_valid and not is_own):
        return Repaired(sql)
    is_foreign = not known.is_valid and dialects.has_foreign_words(sql, query, known.dialect)
    steps = ["translated another dialect's syntax"] if is_foreign or not is_own else []
    original = query.copy()
    if dialects.reprints_faithfully(sql, query, known.dialect):
        for edit, step, mends_errors in PASSES:
            if not (mends_errors and known.is_valid):
                before = repr(query)
                edit(query, known)
                steps += [step] if repr(query) != before else []
        with suppress(UnsupportedError):
            if steps:
                text = query.sql(known.dialect, comments=False, unsupported_level=ErrorLevel.RAISE)
                _refuse_wrong_numbers(query, known)
                return Repaired(text, tuple(dict.fromkeys(steps)))
    _refuse_wrong_numbers(original, known)
    return Repaired(sql)


def _refuse_wrong_numbers(query: exp.Expr, known: Known) -> None:
    multiplying.refuse_multiplied(query, known)
    arithmetic.refuse_sums_of_dates(query, known)
