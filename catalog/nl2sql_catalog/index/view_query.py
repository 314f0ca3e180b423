"""Parses a view's definition, and finds the tables that it reads."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import sqlglot
from sqlglot import exp

from nl2sql_catalog.schema import Table, TableName, ViewText

LONGEST_DEFINITION = 10_000
_IS_PLAIN = re.compile(r"[a-z_][a-z0-9_]*").fullmatch

Sources = list[tuple[str, Table]]
"""The tables that a query reads, each with its alias."""


def view_query(view: Table, tables: Mapping[TableName, Table]) -> tuple[exp.Expr, Sources] | None:
    """Returns None if the definition cannot be parsed, or reads a table that is not known."""
    if not (view.definition and (query := _parsed(view.definition))):
        return None
    ctes = {cte.alias for cte in query.find_all(exp.CTE)}
    sources = []
    for node in query.find_all(exp.Table):
        if table := _find(node, view.name.schema, tables):
            sources.append((node.alias_or_name.lower(), table))
        elif isinstance(node.this, exp.Identifier) and (node.db or node.name not in ctes):
            return None
    return query, sources


@lru_cache(maxsize=200)
def _parsed(text: ViewText) -> exp.Expr | None:
    if len(text.sql) > LONGEST_DEFINITION:
        return None
    with suppress(sqlglot.errors.SqlglotError, RecursionError, ValueError):
        tree = sqlglot.parse_one(text.sql, read=text.dialect)
        query = tree.expression if isinstance(tree, exp.Create) else tree
        if isinstance(query, exp.Query):
            for name in query.find_all(exp.Identifier):
                name.set("quoted", name.quoted and not _IS_PLAIN(name.name))
            for cast in list(query.find_all(exp.Cast)):  # PostgreSQL adds one to each text.
                if cast.this.is_string and cast.to.is_type(*exp.DataType.TEXT_TYPES, "bpchar"):
                    cast.replace(cast.this)
            return query
    return None


def _find(node: exp.Table, schema: str, tables: Mapping[TableName, Table]) -> Table | None:
    """Only SQLite leaves a schema out, and its names are alike in any letter case."""
    wanted = TableName(node.db or schema, node.name)
    if wanted in tables or node.db:
        return tables.get(wanted)
    return next((t for name, t in tables.items() if str(name).lower() == str(wanted).lower()), None)
