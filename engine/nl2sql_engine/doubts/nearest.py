"""Finds the stored values that come nearest to one which matches no row."""

from collections.abc import Sequence

from rapidfuzz import fuzz, process
from sqlglot import exp

from nl2sql_catalog.words import fold

MOST_NEAR = 8
MOST_OF_A_SHORT_LIST = 30
LEAST_SIMILARITY = 75


def nearest(written: str, known: Sequence[str]) -> list[str]:
    """Returns the values that read alike, or else all of them if they are few."""
    near = process.extract(
        written,
        known,
        scorer=fuzz.WRatio,
        processor=fold,
        score_cutoff=LEAST_SIMILARITY,
        limit=None,
    )
    # A short code lies within many words by chance.
    alike = [
        v for v, *_ in near if len(v) > 3 or fuzz.ratio(fold(v), fold(written)) >= LEAST_SIMILARITY
    ]
    return alike[:MOST_NEAR] or list(
        known if len(known) <= MOST_OF_A_SHORT_LIST else known[:MOST_NEAR]
    )


def including(values: Sequence[str], *, are_numbers: bool = False) -> str:
    """Returns the end of a doubt's text that lists stored values, if there are any."""
    printable = [value for value in values if value.isprintable()]
    spelled = printable if are_numbers else [exp.Literal.string(v).sql() for v in printable]
    return f"; its values include {', '.join(spelled)}" if spelled else ""
