"""Looks for every kind of doubt in one query."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.parsing import LONGEST_STUDIED
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_engine.doubts import expressions, fan_out, joins, keywords, values
from nl2sql_engine.doubts.doubt import Doubt, Probe, Suspicion
from nl2sql_engine.doubts.resolve import resolved

MOST_PROBES = 20
MOST_DOUBTS = 5
RULES = (
    fan_out.repeated_rows,
    joins.unrelated_keys,
    values.missing_values,
    expressions.null_comparisons,
    expressions.ungrouped_columns,
    expressions.texts_as_numbers,
    expressions.whole_divisions,
    expressions.float_comparisons,
)


async def find_doubts(sql: str, context: QueryContext, probe: Probe) -> list[Doubt]:
    """Returns the doubts about SQL that the database accepts."""
    results: dict[str, Rows | None] = {}

    async def probe_once(query: str) -> Rows | None:
        if query not in results and len(results) < MOST_PROBES:
            results[query] = await probe(query)
        return results.get(query)

    doubts: dict[str, Doubt] = {}
    # In a thread, so that a long query holds up no other caller.
    for suspicion in await asyncio.to_thread(_suspicions, sql, context):
        if len(doubts) < MOST_DOUBTS and (doubt := await suspicion.examine(probe_once)):
            doubts.setdefault(doubt.text, doubt)
    return list(doubts.values())


def _suspicions(sql: str, context: QueryContext) -> Sequence[Suspicion]:
    if len(sql) > LONGEST_STUDIED:
        return []
    found: list[Suspicion] = [*keywords.shadowed_columns(sql, context)]
    with suppress(RecursionError):
        if query := resolved(sql, context):
            for scope in scopes(query, context):
                for rule in RULES:
                    found += rule(scope)
    return found
