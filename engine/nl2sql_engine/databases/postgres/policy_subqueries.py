"""The query that takes a protected table's place, and what that does to the SQL around it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from nl2sql_catalog.databases.postgres.quoting import identifier
from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.databases.policy import PolicySubquery
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import Name
from nl2sql_engine.databases.postgres.syntax import Node

Edit = tuple[int, int, str]

_IDENTIFIER = rb'(?:"(?:[^"]|"")+"|[\w$\x80-\xff]+)'
_TABLE = re.compile(rb"%b(?:\s*\.\s*%b)?(?:\s*\*)?" % (_IDENTIFIER, _IDENTIFIER))
_BEFORE_TABLE = re.compile(rb"(?<![\w$\x80-\xff])(TABLE\b\s*)?(ONLY\b\s*)?\Z", re.IGNORECASE)
_SCHEMA_PREFIX = re.compile(rb"%b\s*\.\s*" % _IDENTIFIER)


def subquery_sql(subquery: PolicySubquery, *, only: bool = False) -> str:
    """Writes the subquery that takes a protected table's place.

    OFFSET 0 keeps the planner from testing a caller's conditions on withheld rows. The empty branch
    keeps it from using their statistics, which a plan's cost would betray.
    """
    sql, row_filter = subquery.select(identifier, ("ONLY " if only else "")), subquery.row_filter
    if row_filter and subquery.barrier:
        return f"{sql} WHERE {row_filter} UNION ALL {sql} WHERE false OFFSET 0"
    return f"{sql} WHERE {row_filter}" if row_filter else sql


def replace_table(sql: bytes, reference: Name, subquery: PolicySubquery | None) -> Edit:
    """Returns the edit that puts a subquery in a table's place, or an empty query for None."""
    name = _TABLE.match(sql, reference.location)
    before = _BEFORE_TABLE.search(sql, max(0, reference.location - 200), reference.location)
    if name is None:
        raise cannot_apply()
    short_form, only = before.groups() if before else (None, None)
    query = subquery_sql(subquery, only=bool(only)) if subquery else "SELECT"
    alias = "" if reference.aliased else f" AS {identifier(reference.name)}"
    start = before.start() if before else reference.location
    return start, name.end(), f"{'SELECT * FROM' if short_form else ''} ({query}){alias} "


def drop_schema(sql: bytes, column: Name) -> Edit:
    """A subquery has no schema, so `public.orders.id` must become `orders.id`."""
    prefix = _SCHEMA_PREFIX.match(sql, column.location)
    if prefix is None:
        raise cannot_apply()
    return column.location, prefix.end(), ""


def cannot_apply() -> NotPermitted:
    return NotPermitted(
        "your policy cannot be applied to a table in this form",
        hint="Name it in FROM or JOIN with an alias of its own, and without TABLESAMPLE. "
        "To copy it, write COPY (SELECT ...) TO STDOUT.",
    )


def widen_grouping(query: Node, subqueries: Mapping[int, PolicySubquery]) -> Iterator[Edit]:
    """GROUP BY a table's key lets a query select its other columns; a subquery has no key.

    Grouping by those columns as well gives the same groups. `subqueries` goes by location.
    """
    targets = [target["ResTarget"]["val"] for target in query.get("targetList", ())]
    grouped = [_resolve_position(item, targets) for item in query["groupClause"]]
    keys = {_column(node) for node in grouped if "ColumnRef" in node}
    first = next(iter(query["groupClause"][0].values()))
    has_sets = any("GroupingSet" in item for item in query["groupClause"])
    if has_sets or not {"ColumnRef", "A_Const"} & query["groupClause"][0].keys():
        return
    outputs = [query.get(clause) for clause in ("targetList", "havingClause", "sortClause")]
    used = set(_columns_outside_aggregates(outputs))
    for table in _tables_in(query.get("fromClause", [])):
        subquery = subqueries.get(table["location"])
        alias = table.get("alias", {"aliasname": table["relname"]})
        if not (subquery and subquery.primary_key) or "colnames" in alias:
            continue
        owners = (None, alias["aliasname"])
        if all(any((owner, key) in keys for owner in owners) for key in subquery.primary_key):
            for column in subquery.columns:
                if any((owner, name) in used for owner in owners for name in (column, "*")):
                    addition = f"{identifier(alias['aliasname'], column)}, "
                    yield first["location"], first["location"], addition


def _resolve_position(item: Node, targets: Sequence[Node]) -> Node:
    position = item.get("A_Const", {}).get("ival", {}).get("ival", 0)
    return targets[position - 1] if 0 < position <= len(targets) else item


def _column(node: Node) -> tuple[str | None, str]:
    names = [part.get("String", {}).get("sval", "*") for part in node["ColumnRef"]["fields"]]
    return (names[-2] if len(names) > 1 else None), names[-1]


def _tables_in(items: Sequence[Node]) -> Iterator[Node]:
    for item in items:
        if join := item.get("JoinExpr"):
            yield from _tables_in([join["larg"], join["rarg"]]) if "alias" not in join else ()
        elif "RangeVar" in item:
            yield item["RangeVar"]


def _columns_outside_aggregates(tree: Any) -> Iterator[tuple[str | None, str]]:
    if isinstance(tree, dict):
        call = tree.get("FuncCall", {"over": None})
        if "ColumnRef" in tree:
            yield _column(tree)
        elif "over" in call or call["funcname"][-1]["String"]["sval"] not in allowed.AGGREGATES:
            yield from _columns_outside_aggregates(list(tree.values()))
    elif isinstance(tree, list):
        for child in tree:
            yield from _columns_outside_aggregates(child)
