"""Which gold queries must not shape a model that serves every caller."""

from collections.abc import Sequence
from itertools import pairwise

import sqlglot
from sqlglot import TokenType, exp

from nl2sql_catalog.schema import Table
from nl2sql_engine.generation.task import Task
from nl2sql_lab.query_shape import QueryShape


def is_protected(gold: QueryShape, task: Task) -> bool:
    named = {table.name.lower() for table in gold.tree.find_all(exp.Table)}  # A CTE may shadow one.
    retriever = task.retriever
    tables = [retriever.as_seen(name) for name in retriever.names if name.name.lower() in named]
    is_opaque = task.session.may_call_allowed_function(gold.sql)
    return is_opaque or any(t.protected for t in tables) or may_look_someone_up(gold, tables)


def may_look_someone_up(gold: QueryShape, tables: Sequence[Table]) -> bool:
    """True if the query has a value, and does more with a personal column than show it.

    Sorting and grouping by the column count as showing it.
    """
    personal = {c.name.lower() for table in tables for c in table.columns if c.personal}
    uses_one = any(
        column.name.lower() in personal
        and not (
            isinstance(column.parent, exp.Select | exp.Ordered | exp.Group)
            and column.parent_select is gold.tree
        )
        for column in gold.tree.find_all(exp.Column)
    )
    return uses_one and _holds_a_value(gold, tables)


def _holds_a_value(gold: QueryShape, tables: Sequence[Table]) -> bool:
    """SQLite takes a quoted name that it does not know for text."""
    names = {c.name.lower() for t in tables for c in t.columns} | gold.tables
    return any(
        "STRING" in token.token_type.name
        or (token.token_type is TokenType.NUMBER and before.token_type is not TokenType.LIMIT)
        or (token.token_type is TokenType.IDENTIFIER and token.text.lower() not in names)
        for before, token in pairwise(sqlglot.tokenize(gold.sql, gold.dialect))
    )
