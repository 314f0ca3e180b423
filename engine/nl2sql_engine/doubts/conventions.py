"""Finds SQL that departs from the company's ways: it lacks a usual filter, or reads what is old."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Place, TableName
from nl2sql_catalog.words import has_name, stems
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, scopes
from nl2sql_engine.databases.tested_columns import is_tested_or_grouped, tested_columns
from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry
from nl2sql_engine.knowledge.rule_facts import deprecation
from nl2sql_engine.learning.observation import Observations
from nl2sql_engine.learning.observed_facts import visible


def departures(
    sql: str,
    filtered_sql: str,
    context: QueryContext,
    *,
    knowledge: Knowledge,
    metrics: Sequence[KnowledgeEntry],
    observations: Observations,
    visibility: Visibility,
) -> list[Doubt]:
    """Judges the model's SQL, which `filtered_sql` repeats with its default filters.

    `metrics` are those that the question names, and its caller may see.
    """
    if not (knowledge.entries or observations.all):
        return []
    used: set[Place] = set()
    for scope in _scopes(sql, context):
        used |= {(source.table.name, "") for source in scope.sources if source.table}
        places = filter(None, map(scope.place, scope.columns()))
        used |= {(source.table.name, name) for source, name in places if source.table}
    tested = {
        (source.table.name, name)
        for scope in _scopes(filtered_sql, context)
        for source in scope.sources
        if source.table and isinstance(source.node, exp.Table)
        for name in tested_columns(source.node, context, is_tested_or_grouped)
    }
    tables = sorted({table for table, _ in used})
    return [
        *_missing_filters(tables, tested, observations, visibility),
        *_deprecated(tables, used, knowledge, visibility),
        *_other_dates(used & tested, context.question, metrics, visibility),
    ]


def _scopes(sql: str, context: QueryContext) -> list[SelectScope]:
    query = next(readings(sql, context.dialect), (None,))[0]
    return scopes(query, context) if query else []


def _other_dates(
    tested: set[Place], question: str, metrics: Sequence[KnowledgeEntry], visibility: Visibility
) -> Iterator[Doubt]:
    """Finds a period that goes by another date than its metric's, unless the question says so."""
    asked = set(stems(question))
    for metric in metrics:
        if not (metric.date and visibility.exists(metric.date)):
            continue
        table, date = metric.date
        if (table, date.lower()) in tested:
            continue
        for column in visibility.catalog.tables[table].columns:
            is_date = "date" in column.type.lower() or "timestamp" in column.type.lower()
            is_meant = has_name(metric.sql, column.name) or asked.intersection(stems(column.name))
            if is_date and (table, column.name.lower()) in tested and not is_meant:
                yield Doubt(
                    f"the SQL goes by {column.name}, but the date of what it totals is {date}",
                    is_grave=False,
                )


def _missing_filters(
    tables: Sequence[TableName],
    tested: set[Place],
    observations: Observations,
    visibility: Visibility,
) -> Iterator[Doubt]:
    raised = set()
    for name in tables:
        table, missing = visibility.catalog.tables[name], []
        for each in visible(observations, table, visibility, "filter", "inherited filter"):
            is_tested = any((t, column.lower()) in tested for t, column in each.finding.names)
            if each.is_strong and not is_tested and each.wording not in raised:
                raised.add(each.wording)
                missing.append(each)
        if missing:
            conditions = " AND ".join(each.wording for each in missing)
            yield Doubt(
                f"the SQL lacks {conditions}, which {missing[0].evidence} on {name.name} have",
                "Add that, with any joins that it needs, unless the question wants those rows.",
                is_grave=False,
                lasting_text=f"the SQL lacks a filter that nearly every report on {name.name} has",
            )


def _deprecated(
    tables: Sequence[TableName], used: set[Place], knowledge: Knowledge, visibility: Visibility
) -> Iterator[Doubt]:
    for entry in (entry for table in tables for entry in knowledge.by_table.get(table, ())):
        column = entry.columns[0][0].lower() if entry.columns else ""
        if entry.deprecated is not None and (entry.tables[0], column) in used:
            reads = f"the SQL reads {entry.name}, which is"
            text = f"{reads} {deprecation(entry, visibility)}"
            yield Doubt(text, is_grave=False, lasting_text=f"{reads} deprecated")
