"""Lays out a small model's schema so that most of it is the same for every question.

A processor reads some tens of tokens a second, but reads a prompt's beginning only once.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from nl2sql_catalog.retrieval.budget import SchemaBudget, with_shared_keys
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.schema import Table, TableName

SHARE_FOR_COMMON = 0.6
LEAST_COMMON_TABLES = 4
LIKELY_TABLES = 6
"""How many of a question's best tables are shown at least."""


def common_tables(
    tables: Sequence[Table], budget: SchemaBudget, is_live: Callable[[TableName], bool]
) -> list[Table]:
    """Returns all the tables if they fit, or else those that questions are likeliest to need.

    Those are the ones that reports read, and then the ones with the most joins.
    """
    if budget.room_beside(tables) >= 0:
        return list(tables)
    joins = Counter(
        name
        for table in with_shared_keys(tables)
        for key in table.foreign_keys
        for name in (table.name, key.parent)
    )
    room = int(SHARE_FOR_COMMON * budget.tokens)
    widest, chosen = room // LEAST_COMMON_TABLES, []
    for table in sorted(tables, key=lambda t: (not is_live(t.name), -joins[t.name], t.name)):
        cost = estimate_tokens(budget.renderer.table(table)) + 1
        if cost <= min(room, widest) and (is_live(table.name) or joins[table.name]):
            chosen.append(table)
            room -= cost
    return chosen


def with_own_tables(
    common: Sequence[Table],
    ranked: Sequence[TableName],
    core: int,
    budget: SchemaBudget,
    as_seen: Callable[[TableName], Table],
) -> list[Table]:
    """Returns the common tables and the question's best ones, in the order of their rank."""
    shown = {table.name: table for table in common}
    own = [name for name in ranked[: max(core, LIKELY_TABLES)] if name not in shown]
    # Definitions take room from the schema, which must leave the question's own tables some.
    room = max(budget.room_beside(common), int((1 - SHARE_FOR_COMMON) / 2 * budget.tokens))
    own_core = sum(name not in shown for name in ranked[:core])
    fitted = replace(budget, tokens=room).leaders(map(as_seen, own), own_core)
    shown |= {table.name: table for table in fitted}
    in_order = [shown.pop(name) for name in ranked if name in shown]
    return with_shared_keys([*in_order, *shown.values()])
