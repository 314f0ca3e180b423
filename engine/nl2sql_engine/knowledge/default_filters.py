"""Adds the default filters of the knowledge file to generated SQL.

The text is edited in place, since printing a parsed query anew could change its meaning.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from nl2sql_catalog.schema import Table, TableName
from nl2sql_catalog.words import has_name
from nl2sql_engine.databases.lineage import cte_named_by
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.parsing import parse_expression, readings
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.databases.tested_columns import is_tested, is_tested_or_totalled, tested_columns

Edit = tuple[int, int, str]

_AFTER_WHERE = frozenset(
    "group having window order limit offset fetch for union intersect except ) ;".split()  # noqa: SIM905
)
_AFTER_ON = _AFTER_WHERE.union(
    "where join inner left right full cross natural straight_join ,".split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Filtered:
    """SQL with its default filters, and the conditions that each table got."""

    sql: str
    added: Mapping[TableName, Sequence[str]]


def with_default_filters(
    sql: str, filters: Mapping[TableName, Sequence[str]], context: QueryContext
) -> Filtered | None:
    """Gives each use of a table those of its conditions whose columns the SQL does not test.

    It returns None if the SQL cannot be read.
    """
    query, is_own = next(readings(sql, context.dialect), (None, False))
    if query is None or not is_own:
        return None
    edits: list[Edit] = []
    added: dict[TableName, dict[str, None]] = defaultdict(dict)
    for_where: dict[int, tuple[exp.Table, list[str]]] = {}
    for node, table in _stored_tables(query, context):
        conditions = [c for c in filters.get(table.name, ()) if _is_due(c, node, context)]
        if not conditions:
            continue
        added[table.name] |= dict.fromkeys(conditions)
        trees = [parse_expression(text, context.dialect) for text in conditions]
        clause = "" if any(_refers_back(tree, table) for tree in trees) else _clause_for(node)
        qualified = [_qualified(tree, node).sql(context.dialect) for tree in trees]
        if clause == "where":
            for_where.setdefault(id(node.parent_select), (node, []))[1].extend(qualified)
        elif clause == "on":
            edits += _in_clause("on", sql, node, qualified, context.dialect)
        elif has_name(sql, "rowid") or has_name(sql, "_rowid_"):  # A subquery's would be NULL.
            return None
        else:  # The last choice, since a subquery has no primary key for GROUP BY to rest on.
            edits += _as_subquery(sql, node, table, conditions, context)
    for node, conditions in for_where.values():
        edits += _in_clause("where", sql, node, conditions, context.dialect)
    # Texts for one place stay in this order: the end of an ON comes before a new WHERE.
    joined: dict[tuple[int, int], str] = defaultdict(str)
    for start, end, text in edits:
        joined[start, end] += text
    filtered = splice(sql, [(*span, text) for span, text in joined.items()])
    return Filtered(filtered, {name: list(own) for name, own in added.items()})


def _stored_tables(query: exp.Expr, context: QueryContext) -> Iterator[tuple[exp.Table, Table]]:
    for node in query.find_all(exp.Table):
        is_named = isinstance(node.this, exp.Identifier) and not cte_named_by(node, context.dialect)
        if is_named and (table := context.table(node)):
            yield node, table


def _is_due(condition: str, node: exp.Table, context: QueryContext) -> bool:
    tree = parse_expression(condition, context.dialect)
    for other in tree.find_all(exp.Table):
        # The filter rests on another table. A query that tests those columns chooses for itself.
        inner = {
            c.name.lower() for c in tree.find_all(exp.Column) if c.parent_select and _in_test(c)
        }
        uses = (
            use for use in node.root().find_all(exp.Table) if use.name.lower() == other.name.lower()
        )
        if any(inner & tested_columns(use, context) for use in uses):
            return False
    # A total of a column that the filter leaves one value, as count(deleted_at), wants the rest.
    counts = is_tested_or_totalled if _leaves_one_value(tree) else is_tested
    own = (c for c in tree.find_all(exp.Column) if not (c.parent_select or _is_link(c)))
    return tested_columns(node, context, counts).isdisjoint(column.name.lower() for column in own)


def _leaves_one_value(condition: exp.Expr) -> bool:
    if isinstance(condition, exp.Not):
        return isinstance(condition.this, exp.Column)
    is_plain = isinstance(condition, exp.Is | exp.EQ | exp.Column)
    return is_plain and not condition.args.get("negate")


def _is_link(column: exp.Column) -> bool:
    """True for the key in `payer IN (SELECT ...)`, which only leads to another table."""
    return isinstance(column.parent, exp.In) and bool(column.parent.args.get("query"))


def _in_test(column: exp.Column) -> bool:
    return is_tested(column) and bool(column.find_ancestor(exp.Where))


def _refers_back(condition: exp.Expr, table: Table) -> bool:
    """True if a subquery in it names the filtered table, which may have an alias in the SQL."""
    inner = (column for column in condition.find_all(exp.Column) if column.parent_select)
    return any(column.table.lower() == table.name.name.lower() for column in inner)


def _clause_for(node: exp.Table) -> str:
    """Returns "where" or "on" if a condition there takes away just the table's rows, or else ""."""
    clause, select = node.parent, node.parent_select
    if not (isinstance(clause, exp.From | exp.Join) and select and clause.parent is select):
        return ""
    if node.alias_column_names or node.args.get("joins"):
        return ""
    joins = select.args.get("joins") or []
    side, later = "", joins
    if isinstance(clause, exp.Join):
        side, later = clause.side, joins[(clause.index or 0) + 1 :]
    # For SQLite, the parser makes up `ON TRUE` where a join has no condition.
    if side == "LEFT" and clause.args.get("on") and not isinstance(clause.args["on"], exp.Boolean):
        return "on"
    is_optional = side in ("LEFT", "FULL") or any(j.side in ("RIGHT", "FULL") for j in later)
    return "" if is_optional else "where"


def _qualified(condition: exp.Expr, node: exp.Table) -> exp.Expr:
    for column in condition.find_all(exp.Column):
        if not column.parent_select:
            column.set("table", (node.args.get("alias") or node).this.copy())
    return condition


def _span(node: exp.Table) -> tuple[int, int]:
    return node.parts[0].meta["start"], node.parts[-1].meta["end"] + 1


def _as_subquery(
    sql: str, node: exp.Table, table: Table, conditions: Sequence[str], context: QueryContext
) -> list[Edit]:
    start, end = _span(node)
    columns = ", ".join(context.spell(column.name) for column in table.columns)
    alias = "" if node.alias else f" AS {sql[node.this.meta['start'] : end]}"
    subquery = f"(SELECT {columns} FROM {sql[start:end]} WHERE {' AND '.join(conditions)})"
    # A subquery has no schema by which its columns could be named.
    long_names = (c for c in node.root().find_all(exp.Column) if c.db and c.table == node.name)
    return [(start, end, subquery + alias)] + [
        (column.parts[0].meta["start"], column.args["table"].meta["start"], "")
        for column in long_names
        if column.parent_select is node.parent_select
    ]


def _in_clause(
    keyword: str, sql: str, node: exp.Table, conditions: Sequence[str], dialect: str
) -> list[Edit]:
    """Follows the tokens from a table to the end of its ON, or of its SELECT's WHERE."""
    enders = _AFTER_ON if keyword == "on" else _AFTER_WHERE
    alias = node.args.get("alias")
    end = alias.this.meta["end"] + 1 if alias else _span(node)[1]
    opening, depth, previous = None, 0, ""
    for token in sqlglot.tokenize(sql, dialect):
        if token.start < end:
            continue
        text = sql[token.start : token.end + 1].lower()
        is_call = text in ("left", "right") and sql[token.end + 1 :].lstrip().startswith("(")
        word = "" if previous in (".", "as") or depth or is_call else text.split()[0]
        if word in enders and (opening or keyword == "where"):
            break
        opening = token.end + 1 if word == keyword else opening
        depth += (text in ("(", "[")) - (text in (")", "]"))
        end, previous = token.end + 1, text
    added = " AND ".join(conditions)
    if opening is None:
        return [(end, end, f" {keyword.upper()} {added}")]
    start = len(sql) - len(sql[opening:].lstrip())
    return [(start, start, "("), (end, end, f") AND {added}")]
