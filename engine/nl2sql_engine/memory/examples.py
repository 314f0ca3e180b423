"""Picks the verified answers that a prompt shows for a question."""

from collections.abc import Sequence

from nl2sql_catalog.indexer import Indexer
from nl2sql_catalog.words import overlap
from nl2sql_engine.memory.pins import Pin

SHORTLIST = 20
LEAST_LIKENESS = 0.45
LEAST_OVERLAP = 0.3
LONGEST_SQL = 2000


async def most_alike(question: str, examples: Sequence[Pin], indexer: Indexer) -> list[Pin]:
    """By shared words, and then by meaning if there is an embedder. The best comes first."""
    newest = {pin.question: pin for pin in reversed(examples) if len(pin.sql) <= LONGEST_SQL}
    near = sorted(newest.values(), key=lambda pin: -overlap(question, pin.question))[:SHORTLIST]
    vectors = near and await indexer.embed([question, *(pin.question for pin in near)])
    if not vectors:
        return [pin for pin in near if overlap(question, pin.question) >= LEAST_OVERLAP]
    likeness = {pin.id: float(v @ vectors[0]) for pin, v in zip(near, vectors[1:], strict=True)}
    alike = [pin for pin in near if likeness[pin.id] >= LEAST_LIKENESS]
    return sorted(alike, key=lambda pin: -likeness[pin.id])
