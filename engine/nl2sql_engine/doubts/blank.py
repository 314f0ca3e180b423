"""Finds the condition that matches no row, when a query's result is empty, zero or NULL."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.index.copies import date_range
from nl2sql_catalog.profiling.profile import is_whole_number
from nl2sql_catalog.schema import EACH_ELEMENT, Column, Table
from nl2sql_catalog.words import has_name
from nl2sql_engine.databases.select_scope import SelectScope
from nl2sql_engine.doubts.doubt import Doubt, Probes, as_probe, quote
from nl2sql_engine.doubts.nearest import MOST_NEAR, including, nearest
from nl2sql_engine.doubts.values import no_match

_CLOCKS = (exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp, exp.Localtimestamp)


@dataclass(frozen=True)
class _Condition:
    """A suspicion that one condition on one table matches no row by itself."""

    test: str
    written: str
    table: Table
    column: Column | None
    finds_it: str

    async def examine(self, probes: Probes) -> Doubt | None:
        if await probes.rows(self.finds_it) != []:
            return None
        evidence = await self._evidence(self.column, probes) if self.column else ""
        return no_match(self.table.name.name, self.test, evidence)

    async def _evidence(self, column: Column, probes: Probes) -> str:
        if (dates := date_range(column)) and self.table.sample_reaches_end:
            return f"; its sampled dates run from {dates[0]} to {dates[1]}"
        if not (column.values or column.parts or column.labels):
            column = await probes.column(self.table, column) or column
        values = [*column.values, *column.labels]
        for part in column.parts:
            keys = [key for key in part.path if key != EACH_ELEMENT]
            if all(has_name(self.test, key) for key in keys):
                values += part.values
        if column.parts and not values:
            keys = list(dict.fromkeys(".".join(part.path) for part in column.parts))
            return f"; its keys include {', '.join(nearest(self.written, keys))}"
        if not column.is_text and all(map(is_whole_number, [self.written, *values])):
            values.sort(key=lambda value: abs(int(value) - int(self.written)))
            return including(sorted(values[:MOST_NEAR], key=int), are_numbers=True)
        return including(nearest(self.written, values))


@dataclass(frozen=True)
class _EmptyTable:
    """A suspicion that a table which was empty when it was sampled still is."""

    name: str
    finds_a_row: str

    async def examine(self, probes: Probes) -> Doubt | None:
        if await probes.rows(self.finds_a_row) != []:
            return None
        return Doubt(
            f"the table {self.name} is empty",
            "Use another table if one holds what is asked for.",
            is_grave=False,
            lasting_text=f"the table {self.name} was empty when this SQL was written",
        )


def empty_tables(scope: SelectScope) -> Iterator[_EmptyTable]:
    for source in scope.sources:
        if source.table and source.table.is_empty:
            query = exp.select("1").from_(source.stored_table).limit(1)
            yield _EmptyTable(source.table.name.name, as_probe(query, scope.context.dialect))


def unmatched_conditions(scope: SelectScope) -> Iterator[_Condition]:
    for test in scope.conditions:
        literals = [literal.name for literal in test.find_all(exp.Literal)]
        # That nothing has happened today is no sign of a mistake.
        if not literals or test.find(exp.Query, *_CLOCKS) or "now" in literals:
            continue
        places = {scope.place(column) for column in test.find_all(exp.Column)}
        sources = {place[0] if place else None for place in places}
        if len(sources) != 1 or not (source := sources.pop()) or not source.table:
            continue
        names = {place[1] for place in places if place}
        query = exp.select("1").from_(source.stored_table).where(test.copy()).limit(1)
        unqualified = test.copy()
        for column in unqualified.find_all(exp.Column):
            column.set("table", None)
        yield _Condition(
            test=quote(unqualified, scope.context.dialect),
            written=max(literals, key=len).strip("%"),
            table=source.table,
            column=source.column(names.pop()) if len(names) == 1 else None,
            finds_it=as_probe(query, scope.context.dialect),
        )
