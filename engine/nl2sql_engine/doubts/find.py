"""Looks for every kind of doubt in one query."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.parsing import LONGEST_STUDIED
from nl2sql_engine.databases.resolve import resolved
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_engine.doubts import blank, expressions, fan_out, joins, keywords, values
from nl2sql_engine.doubts.doubt import Doubt, Probes, Suspicion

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


async def find_doubts(
    sql: str, context: QueryContext, probes: Probes, is_blank: Callable[[], Awaitable[bool]]
) -> list[Doubt]:
    """Returns the doubts about SQL that the database accepts."""
    results: dict[str, Rows | None] = {}

    async def probe_once(query: str) -> Rows | None:
        if query not in results and len(results) < MOST_PROBES:
            results[query] = await probes.rows(query)
        return results.get(query)

    async def confirmed(suspicions: Sequence[Suspicion]) -> list[Doubt]:
        doubts: dict[str, Doubt] = {}
        for suspicion in suspicions:
            if len(doubts) < MOST_DOUBTS and (doubt := await suspicion.examine(limited)):
                doubts.setdefault(doubt.text, doubt)
        return list(doubts.values())

    limited = replace(probes, rows=probe_once)
    # In a thread, so that a long query holds up no other caller.
    suspicions, conditions = await asyncio.to_thread(_suspicions, sql, context)
    doubts = await confirmed(suspicions)
    if conditions and not doubts and await is_blank():
        return await confirmed(conditions)
    return doubts


def _suspicions(sql: str, context: QueryContext) -> tuple[list[Suspicion], list[Suspicion]]:
    """Returns what is always examined, and what is examined only to explain a blank result."""
    if len(sql) > LONGEST_STUDIED:
        return [], []
    found: list[Suspicion] = [*keywords.shadowed_columns(sql, context)]
    conditions: list[Suspicion] = []
    with suppress(RecursionError):
        if query := resolved(sql, context):
            for scope in scopes(query, context):
                conditions += blank.empty_tables(scope)
                conditions += blank.unmatched_conditions(scope)
                for rule in RULES:
                    found += rule(scope)
    return found, conditions
