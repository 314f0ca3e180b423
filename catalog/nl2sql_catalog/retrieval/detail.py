"""Shares a strong model's budget: the likely tables get their facts, the next only columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import islice

from nl2sql_catalog.retrieval.budget import SchemaBudget
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.schema import Fact, Table, TableName

SHARE_FOR_LEADERS_COLUMNS = 0.6
SHARE_KEPT_FOR_OTHERS = 0.15
TOKENS_FOR_EACH_OTHER_TABLE = 150
"""This bounds the number of tables, since each unlikely one can also mislead."""
LEAST_CORE = 4
"""How many tables get long lists of values, even if the ranking is sure of fewer."""

FactsOf = Callable[[TableName], Sequence[Fact]]


def fill_in_detail(
    budget: SchemaBudget, ranked: Iterable[Table], core: int, facts_of: FactsOf
) -> list[Table]:
    """Returns the tables to show. Those of `ranked` have only their essential facts."""
    rest = iter(ranked)
    leaders = budget.leaders(rest, core, SHARE_FOR_LEADERS_COLUMNS)
    room = budget.room_beside(leaders) - int(budget.tokens * SHARE_KEPT_FOR_OTHERS)
    core = max(core, LEAST_CORE)
    leaders[:core], left = with_facts(leaders[:core], facts_of, room, long_lists=room // 3)
    leaders[core:], _ = with_facts(leaders[core:], facts_of, left, long_lists=0)
    chosen = budget.extend(leaders, islice(rest, budget.tokens // TOKENS_FOR_EACH_OTHER_TABLE))
    others = slice(len(leaders), None)
    chosen[others], _ = with_facts(
        chosen[others], facts_of, budget.room_beside(chosen), long_lists=0
    )
    return chosen


def with_facts(
    tables: Sequence[Table], facts_of: FactsOf, room: int, *, long_lists: int
) -> tuple[list[Table], int]:
    """Adds facts in the order of the tables, and returns the tables with the room that is left.

    Up to `long_lists` tokens of that room then go to the facts' longer texts.
    """
    chosen: list[list[Fact]] = []
    for table in tables:
        shown = {"", *(column.name for column in table.columns)}
        chosen.append([])
        for fact in facts_of(table.name) if room > 0 else ():
            if fact.column in shown and not fact.is_essential and _cost(fact.text) <= room:
                chosen[-1].append(fact)
                room -= _cost(fact.text)
    for facts in chosen:
        for place, fact in enumerate(facts):
            extra = _cost(fact.longer_text) - _cost(fact.text)
            if fact.longer_text and extra <= min(room, long_lists):
                facts[place] = replace(fact, text=fact.longer_text)
                room, long_lists = room - extra, long_lists - extra
    pairs = zip(tables, chosen, strict=True)
    return [replace(table, facts=(*table.facts, *facts)) for table, facts in pairs], room


def _cost(text: str) -> int:
    return estimate_tokens(f" -- {text}") if text else 0
