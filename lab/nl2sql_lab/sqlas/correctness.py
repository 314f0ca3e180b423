"""Correctness with partial credit. It never enters the headline accuracy."""

from collections.abc import Set

from sqlglot import exp

from nl2sql_lab.result_match import row_counts, same_result
from nl2sql_lab.sqlas.case import Case

OUTPUT, STRUCTURE, EFFICIENCY = 0.6, 0.2, 0.2
MISSING_JOIN_PENALTY = 0.1
TRUNCATED_GROUPS, TRUNCATED_DETAIL = 0.3, 0.9
CLOCK_NOISE_SECONDS = 0.005


def correctness(case: Case) -> float:
    gold, given = case.gold, case.given
    if given.error:
        return 0
    efficiency = min(
        1, (gold.seconds + CLOCK_NOISE_SECONDS) / (given.seconds + CLOCK_NOISE_SECONDS)
    )
    output = output_match(case)
    structure = f1(gold.shape.parts, given.shape.parts)
    score = OUTPUT * output + STRUCTURE * structure + EFFICIENCY * efficiency
    return max(0, score - MISSING_JOIN_PENALTY * len(missing_partners(case)) * (output < 1))


def output_match(case: Case) -> float:
    gold, given = case.gold, case.given
    if same_result(gold.rows, given.rows, ordered=gold.shape.is_ordered):
        return 1
    if is_truncated(case):
        return TRUNCATED_GROUPS if gold.shape.has(exp.Group) else TRUNCATED_DETAIL
    shared = (row_counts(gold.rows) & row_counts(given.rows)).total()
    return min(2 * shared / (len(gold.rows) + len(given.rows)), TRUNCATED_DETAIL)


def is_truncated(case: Case) -> bool:
    """True if a LIMIT has cut off some of the right rows."""
    gold, given = case.gold, case.given
    is_part = 0 < len(given.rows) < len(gold.rows) and row_counts(given.rows) <= row_counts(
        gold.rows
    )
    return is_part and given.shape.has(exp.Limit, exp.Fetch)


def missing_partners(case: Case) -> set[str]:
    """Returns the gold's tables that the answer lacks, though it reads one that they join."""
    read = case.given.shape.tables
    missing = case.gold.shape.tables - read
    return {table for table in missing if any(case.are_joined(table, other) for other in read)}


def f1(wanted: Set[str], found: Set[str]) -> float:
    return 2 * len(wanted & found) / (len(wanted) + len(found)) if wanted or found else 1
