"""Drafts from the database itself: descriptions from comments, and metrics and joins from views."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlglot
from sqlglot import exp

from nl2sql_catalog.words import split_words
from nl2sql_engine.databases.select_scope import SelectScope, keys_between, scopes
from nl2sql_proxy.knowledge.entries import (
    ColumnEntry,
    FileEntry,
    JoinEntry,
    MetricEntry,
    TableEntry,
)
from nl2sql_proxy.knowledge.names import SchemaNames
from nl2sql_proxy.knowledge.sources.collection import Collection

COMMENTS = "the database's comments"
Views = Sequence[Sequence[str]]
"""The name and the SQL of each."""


def add_comments_and_views(views: Views, collection: Collection) -> None:
    context, names = collection.checker.context, collection.checker.names
    for table in sorted(context.tables, key=lambda table: table.name):
        name = names.tables.shortest((table.name, ""))
        collection.add(COMMENTS, TableEntry(name=name, description=table.comment, synonyms=()))
        for column in (column for column in table.columns if column.comment):
            name = names.columns.shortest((table.name, column.name))
            collection.add(COMMENTS, ColumnEntry(name=name, description=column.comment))
    for view, sql in views:
        with suppress(sqlglot.errors.SqlglotError):
            query = sqlglot.parse_one(sql or "", context.dialect)
            query = query.expression if isinstance(query, exp.Create) else query
            if isinstance(query, exp.Select):
                entries = list(_metrics(view, query, context.dialect))
                for scope in scopes(_unbracketed(query), context):
                    entries += _joins(scope, names)
                for entry in entries:
                    collection.add(f"the view {view}", entry)


def _unbracketed(query: exp.Select) -> exp.Select:
    """Removes the brackets in which MySQL keeps a view's joins: ((a JOIN b) JOIN c)."""
    query = query.copy()
    for select in list(query.find_all(exp.Select)):
        while clause := select.args.get("from_"):
            inner = clause.this.this
            if not (
                isinstance(clause.this, exp.Subquery)
                and isinstance(inner, exp.Table | exp.Subquery)
            ):
                break
            select.set(
                "joins", [*(inner.args.pop("joins", None) or ()), *(select.args.get("joins") or ())]
            )
            clause.set("this", inner)
    return query


def _metrics(view: str, query: exp.Select, dialect: str) -> Iterator[FileEntry]:
    """Yields a metric for each total that the view gives a name, over all its groups."""
    for output in query.expressions:
        is_total = output.find(exp.AggFunc) and not output.find(exp.Window, exp.Select)
        if is_total and output.alias.lower() not in ("", "sum", "count", "avg", "min", "max"):
            whole = query.select(output, append=False)
            for clause in ("group", "having", "order", "limit", "offset", "distinct"):
                whole.set(clause, None)
            name, sql = " ".join(split_words(output.alias)), whole.sql(dialect)
            yield MetricEntry(name=name, description=f"As in {view}", sql=sql)


def _joins(scope: SelectScope, names: SchemaNames) -> Iterator[FileEntry]:
    """Yields the view's joins to a primary key that the schema does not declare."""
    for pair in scope.equalities():
        for (child, column), (parent, key) in (pair, pair[::-1]):
            own, its = child.column(column), parent.column(key)
            if not (child.table and parent.table and own and its):
                continue
            if parent.table.primary_key == (its.name,) and not keys_between(
                child.table, parent.table
            ):
                ends = (child.table.name, own.name), (parent.table.name, its.name)
                start, end = map(names.columns.shortest, ends)
                yield JoinEntry(from_=(start,), to=(end,))
                break
