"""Turns well-supported observations into rules that a draft proposes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from nl2sql_catalog.schema import ForeignKey, Table, TableName
from nl2sql_catalog.words import split_words
from nl2sql_engine.databases.parsing import parse_expression
from nl2sql_engine.learning.observation import Finding, Observation, Observations
from nl2sql_proxy.knowledge.entries import (
    ColumnEntry,
    FileEntry,
    JoinEntry,
    MetricEntry,
    TableEntry,
)
from nl2sql_proxy.knowledge.sources.collection import Collection

LEAST_REPORTS = 3

Proposal = tuple[FileEntry, str]
"""An entry, and the evidence for it."""


@dataclass(frozen=True)
class Proposer:
    """The writer of proposals for one database."""

    observations: Observations
    collection: Collection

    def proposals(self) -> Iterator[Proposal]:
        for table in sorted(self.collection.checker.context.tables, key=lambda table: table.name):
            with self.collection.listing_failure(f"the observations of {table.name}"):
                yield from self._filter(table)
                yield from self._values(table.name)
                yield from self._joins(table)
                yield from self._metrics(table.name)

    def entry_for(self, accepted: Observation) -> FileEntry | None:
        """Returns the entry for one observation, however little supports it."""
        finding = accepted.finding
        tables = self.collection.checker.context.tables
        if not (table := next((each for each in tables if each.name == finding.table), None)):
            return None
        chosen = [replace(accepted, is_strong=True, reports=LEAST_REPORTS)]
        if finding.kind == "label":
            labels = self.observations.of(table.name, "label")
            chosen = [each for each in labels if each.finding.names == finding.names]
        elif finding.kind != "join":
            chosen += [each for each in self.observations.all if each.finding.kind == "join"]
        own = replace(self, observations=Observations(chosen))
        by_kind = {
            "label": own._values(table.name),
            "join": own._joins(table),
            "measure": own._metrics(table.name),
        }
        return next((entry for entry, _ in by_kind.get(finding.kind, own._filter(table))), None)

    def _filter(self, table: Table) -> Iterator[Proposal]:
        used = [each for each in self.observations.of(table.name, "filter") if each.is_strong]
        conditions = [each.finding.text for each in used]
        by_parent = defaultdict(list)
        for each in self.observations.of(table.name, "inherited filter"):
            if each.is_strong:
                by_parent[each.finding.names[0][0]].append(each)
        learnt = (each.finding.key for each in self.observations.of(table.name, "join"))
        keys = [key for key in learnt if key and len(key.columns) == 1]
        for parent, inherited in by_parent.items():
            if key := next((key for key in keys if key.parent == parent), None):
                conditions.append(self._through(table.name, key, inherited))
                used += inherited
        if used:
            name, evidence = self.collection.table_name(table.name), used[-1].evidence
            yield TableEntry(name=name, filter=" AND ".join(conditions)), evidence

    def _through(self, child: TableName, key: ForeignKey, filters: Sequence[Observation]) -> str:
        checker = self.collection.checker
        spell, tests = checker.context.spell, " AND ".join(each.finding.text for each in filters)
        parents = f"SELECT {spell(key.parent_columns[0])} FROM {checker.table_sql(key.parent)}"
        return f"{spell(child.name)}.{spell(key.columns[0])} IN ({parents} WHERE {tests})"

    def _values(self, table: TableName) -> Iterator[Proposal]:
        by_column = defaultdict(list)
        for each in self.observations.of(table, "label"):
            by_column[each.finding.names[0][1]].append(each)
        for column, labels in by_column.items():
            values = {self._code(each.finding): each.finding.name for each in labels}
            name = self.collection.column_name(table, column)
            yield ColumnEntry(name=name, values=dict(sorted(values.items()))), labels[0].evidence

    def _code(self, label: Finding) -> str:
        test = parse_expression(label.text, self.collection.checker.context.dialect)
        return next(test.find_all(exp.Literal)).name

    def _joins(self, table: Table) -> Iterator[Proposal]:
        declared = {(key.columns, key.parent) for key in table.foreign_keys}
        for each in self.observations.of(table.name, "join"):
            key = each.finding.key
            if key and each.reports >= LEAST_REPORTS and (key.columns, key.parent) not in declared:
                start = tuple(self.collection.column_name(table.name, c) for c in key.columns)
                end = tuple(self.collection.column_name(key.parent, c) for c in key.parent_columns)
                yield JoinEntry(from_=start, to=end), each.evidence

    def _metrics(self, table: TableName) -> Iterator[Proposal]:
        dialect = self.collection.checker.context.dialect
        for each in self.observations.of(table, "measure"):
            measure = each.finding
            is_total = parse_expression(measure.text, dialect).find(exp.AggFunc)
            if each.reports >= LEAST_REPORTS and is_total and (tables := self._from(measure)):
                tests = " AND ".join(condition.text for condition in measure.filters)
                metric = MetricEntry(
                    name=" ".join(split_words(measure.name)),
                    sql=f"SELECT {measure.text} FROM {tables}" + (tests and f" WHERE {tests}"),
                    date=measure.date and self.collection.column_name(*measure.date),
                )
                yield metric, each.evidence

    def _from(self, measure: Finding) -> str:
        """Joins a measure's tables as reports do. It is blank if no observed join links them."""
        places = [*measure.names, *(place for test in measure.filters for place in test.names)]
        needed = {table for table, _ in (*places, *filter(None, [measure.date]))} - {measure.table}
        table_sql = self.collection.checker.table_sql
        joined, sql = {measure.table}, table_sql(measure.table)
        joins = [each.finding for each in self.observations.all if each.finding.kind == "join"]
        while needed:
            for join in joins:
                new = {table for table, _ in join.names} - joined
                if len(new) == 1 and new <= needed:
                    sql += f" JOIN {table_sql(min(new))} ON {join.text}"
                    joined, needed = joined | new, needed - new
                    break
            else:
                return ""
        return sql
