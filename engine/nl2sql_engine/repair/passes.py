"""Runs the repairs in order."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import ErrorLevel, UnsupportedError, exp

from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.repair import (
    arithmetic,
    dialects,
    fan_out,
    grouping,
    joins,
    names,
    outputs,
    values,
)
from nl2sql_engine.repair.select_scope import Repair, RepairContext


class Pass(NamedTuple):
    """One repair, with the words that report it."""

    repair: Repair
    step: str
    """The words that tell a user what it did."""
    mends_errors: bool = False
    """True if it runs only on SQL that the database rejects."""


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
    Pass(fan_out.count_distinct_rows, "counted each row once"),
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
    """SQL after the repairs, with what was done to it."""

    sql: str
    """The very text that was given, if nothing was done."""
    steps: tuple[str, ...] = ()


def repair(sql: str, context: RepairContext) -> Repaired:
    """Applies each pass in turn. Raises if the SQL would give a wrong number that none can mend."""
    original, is_own = next(readings(sql, context.dialect), (None, True))
    if original is None or (context.is_valid and not is_own):
        return Repaired(sql)
    is_foreign = not context.is_valid and dialects.has_foreign_words(sql, original, context.dialect)
    steps = ["translated another dialect's syntax"] if is_foreign or not is_own else []
    if dialects.reprints_faithfully(sql, original, context.dialect):
        query = original
        for each in PASSES:
            if each.mends_errors and context.is_valid:
                continue
            if (repaired := each.repair(query, context)) != query:
                steps.append(each.step)
            query = repaired
        with suppress(UnsupportedError):
            if steps:
                text = query.sql(
                    context.dialect, comments=False, unsupported_level=ErrorLevel.RAISE
                )
                _refuse_wrong_numbers(query, context)
                return Repaired(text, tuple(dict.fromkeys(steps)))
    _refuse_wrong_numbers(original, context)
    return Repaired(sql)


def _refuse_wrong_numbers(query: exp.Expr, context: RepairContext) -> None:
    fan_out.refuse_multiplied(query, context)
    arithmetic.refuse_sums_of_dates(query, context)
