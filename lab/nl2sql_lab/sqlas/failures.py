"""Names the likeliest cause of a failure, and what to do about it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.schema import Column
from nl2sql_lab.sqlas.case import Case
from nl2sql_lab.sqlas.correctness import is_truncated
from nl2sql_lab.sqlas.quality import has_cross_join, unknown_names

LOW_FAITHFULNESS = 0.5


@dataclass(frozen=True)
class Symptoms:
    """The facts about a wrong answer from which its cause is guessed."""

    case: Case
    is_safe: bool
    metrics: Mapping[str, float]

    def under(self, *kinds: type[exp.Expr]) -> Iterator[Column]:
        """Yields the columns that stand directly in a call of these kinds."""
        for call in self.case.given.shape.tree.find_all(*kinds):
            if isinstance(call.this, exp.Column):
                yield from self.case.columns_named(call.this.name)


def _reads_wrong_table(s: Symptoms) -> bool:
    given, gold = s.case.given.shape.tables, s.case.gold.shape.tables
    return bool(gold - given and given <= s.case.schema.keys() and s.case.given.shape.statements)


def _explodes(s: Symptoms) -> bool:
    gold, given = s.case.gold, s.case.given
    return given.shape.has(exp.Join) and len(given.rows) > 2 * max(len(gold.rows), 1)


def _aggregates_wrongly(s: Symptoms) -> bool:
    gold, given = s.case.gold.shape, s.case.given.shape
    return set(gold.aggregates) != set(given.aggregates) or gold.has(exp.Group) != given.has(
        exp.Group
    )


def _sums_money_text(s: Symptoms) -> bool:
    columns = s.under(exp.Sum, exp.Avg, exp.Min, exp.Max, exp.Cast)
    return any(column.profile and column.profile.format == "money" for column in columns)


def _mismatches_scalar(s: Symptoms) -> bool:
    """Unless one of the next three names the cause."""
    is_scalar = all(len(run.rows) == 1 == len(run.rows[0]) for run in (s.case.gold, s.case.given))
    return is_scalar and not (_sums_money_text(s) or _trims_number(s) or _aggregates_nulls(s))


def _trims_number(s: Symptoms) -> bool:
    return any(not column.is_text for column in s.under(exp.Trim))


def _aggregates_nulls(s: Symptoms) -> bool:
    return any(c.profile and c.profile.null_share for c in s.under(exp.Avg, exp.Count))


def _joins_without_key(s: Symptoms) -> bool:
    tables = s.case.given.shape.tables
    is_loose = any(
        not any(s.case.are_joined(one, other) for other in tables - {one}) for one in tables
    )
    return has_cross_join(s.case) or (
        s.case.given.shape.has(exp.Join) and len(tables) > 1 and is_loose
    )


# The first that applies is the category.
CATEGORIES: dict[str, tuple[Callable[[Symptoms], object], str]] = {
    "UNSAFE_QUERY": (
        lambda s: not s.is_safe,
        "It writes, or looks like an injection. Check its source.",
    ),
    "WRONG_TABLE": (
        _reads_wrong_table,
        "A needed table is missing. Comment on it, and check `nl2sql search`.",
    ),
    "LIMIT_TRUNCATION": (
        lambda s: is_truncated(s.case),
        "A LIMIT that nobody asked for cuts the rows short.",
    ),
    "ROW_EXPLOSION": (
        _explodes,
        "A join multiplies the rows. Check its condition, or aggregate first.",
    ),
    "SCHEMA_HALLUCINATION": (
        lambda s: unknown_names(s.case) or "column" in s.case.given.error.lower(),
        "It names a table or column that is not there. A stronger model does so less.",
    ),
    "WRONG_AGGREGATION": (
        _aggregates_wrongly,
        "It sums, counts or groups otherwise. Define the metric.",
    ),
    "SCALAR_MISMATCH": (
        _mismatches_scalar,
        "The one value differs. Compare the filters and the formula.",
    ),
    "CURRENCY_NOT_CLEANED": (
        _sums_money_text,
        "Amounts are stored as text. Strip the sign and commas first.",
    ),
    "TRIM_ON_NUMERIC": (_trims_number, "It trims a number as if it were text. Drop the TRIM."),
    "NULL_IN_AGGREGATION": (
        _aggregates_nulls,
        "The aggregate skips NULLs. Say whether they count as zero.",
    ),
    "FULL_TABLE_SCAN": (
        lambda s: (
            s.case.gold.shape.has(exp.Where) and not s.case.given.shape.has(exp.Where, exp.Having)
        ),
        "It has no filter where the question has one.",
    ),
    "EMPTY_RESULT": (
        lambda s: s.case.gold.rows and not (s.case.given.rows or s.case.given.error),
        "No row matched. Compare the filter's values with the stored ones.",
    ),
    "JOIN_WITHOUT_FK": (
        _joins_without_key,
        "It joins tables that no key links. Declare the right key.",
    ),
    "FAITHFULNESS_DROP": (
        lambda s: s.metrics.get("faithfulness", 1) < LOW_FAITHFULNESS,
        "The response claims more than the SQL computes.",
    ),
    "UNKNOWN": (lambda s: True, "Compare the two queries."),
}


def classify(symptoms: Symptoms) -> str:
    return next(name for name, (applies, _) in CATEGORIES.items() if applies(symptoms))


def hint_for(category: str) -> str:
    return CATEGORIES[category][1]
