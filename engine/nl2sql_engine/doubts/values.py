"""Finds a text that a column is compared with, but that no row holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from nl2sql_catalog.schema import Column, Table
from nl2sql_catalog.words import fold, has_name
from nl2sql_engine.databases.select_scope import SelectScope, Source
from nl2sql_engine.doubts.doubt import Doubt, Probes, Replacement, as_probe, quote
from nl2sql_engine.doubts.nearest import including, nearest

MOST_PLACES_NAMED = 8
SAMPLE_ROWS_A_CODE = 20
_IS_DATE_OR_NUMBER = re.compile(r"[\d\s:.,+/TZ-]*").fullmatch
_OF_TEXTS = (exp.Lower, exp.Upper, exp.Trim, exp.JSONExtractScalar)


@dataclass(frozen=True)
class _Comparison:
    """A suspicion that a literal matches no row of its column."""

    test: str
    literal: exp.Expr
    table: Table
    column: Column | None
    """It is None if the literal is compared with an expression."""
    known: Sequence[str]
    """The values that the caller may be shown."""
    elsewhere: Sequence[str]
    """The other columns that are known to hold the value."""
    finds_it: str
    finds_alike: str

    async def examine(self, probes: Probes) -> Doubt | None:
        rows = await probes.rows(self.finds_it)
        if rows:
            return None
        written, known, name = self.literal.name, self.known, self.table.name.name
        alike = {value for value in known if fold(value) == fold(written)}
        if rows is None:
            # A sample proves nothing, but one of few values or of another spelling suggests it.
            if not (alike or self._is_coded):
                return None
            return no_match(f"a sample of {name}", self.test, self._evidence(alike, known))
        if self.column and self.column.is_text:
            found = await probes.rows(self.finds_alike) or ()
            alike |= {value for (value,) in found if fold(value) == fold(written)}
            if not (alike or self.column.values):
                live = await probes.column(self.table, self.column)
                known = [*known, *(live.values if live else ())]
        doubt = no_match(name, self.test, self._evidence(alike, known))
        position = self.literal.meta
        if len(alike) == 1 and "start" in position:
            swap = Replacement(position["start"], position["end"] + 1, min(alike))
            return replace(doubt, replacement=swap)
        return doubt

    @property
    def _is_coded(self) -> bool:
        column = self.column
        if not (column and column.profile and column.values):
            return False
        return (
            column.categorical
            or column.profile.distinct * SAMPLE_ROWS_A_CODE <= column.profile.filled
        )

    def _evidence(self, alike: set[str], known: Sequence[str]) -> str:
        text = including(sorted(alike) or nearest(self.literal.name, known))
        if self.elsewhere:
            text += f"; that value is stored in {', '.join(self.elsewhere[:MOST_PLACES_NAMED])}"
        return text


def no_match(table: str, test: str, evidence: str) -> Doubt:
    """Makes the doubt about a condition that no row meets."""
    return Doubt(
        f"no row of {table} has {test}{evidence}",
        "Use the stored value that is meant, if there is one. Do not drop the condition.",
        is_grave=False,
        lasting_text=f"no row of {table} was found with {test} when this SQL was written",
    )


def missing_values(scope: SelectScope) -> Iterator[_Comparison]:
    for test in scope.own(exp.EQ, exp.NEQ, exp.In):
        tested, literals = test.this, test.expressions or [test.expression]
        if tested.is_string and not isinstance(test, exp.In):
            tested, literals = test.expression, [test.this]
        column = tested
        while isinstance(column, _OF_TEXTS):
            column = column.this
        if place := scope.place(column):
            for literal in literals:
                if literal and literal.is_string and literal.name:
                    yield from _comparison(scope, place[0], tested, literal)


def _values_within(scope: SelectScope, tested: exp.Expr) -> list[str]:
    """Returns the known values of the column in an expression, or of its JSON path."""
    column = scope.definition(tested.find(exp.Column) or tested)
    if column is None:
        return []
    text = tested.sql(scope.context.dialect)
    named = (part for part in column.parts if all(has_name(text, key) for key in part.path))
    return [*column.values, *(value for part in named for value in part.values)]


def _comparison(
    scope: SelectScope, source: Source, tested: exp.Expr, literal: exp.Expr
) -> Iterator[_Comparison]:
    assert source.table
    column, dialect, values = scope.definition(tested), scope.context.dialect, scope.context.values
    own = (source.table.name, column.name if column else "")
    known = [value.value for value in values if value[:2] == own]
    if column:
        known += column.values
    else:
        known += _values_within(scope, tested)
    is_text = column is None or column.is_text
    # A date or a number that no row has yet is an ordinary thing to ask for.
    if (column and literal.name in known) or (not is_text and _IS_DATE_OR_NUMBER(literal.name)):
        return
    if column and column.labels:
        if literal.name in column.labels:
            return
        known += column.labels
    elif not is_text and dialect == "postgres":
        return  # The server has accepted it as a value of the column's type.

    def select(cell: exp.Expr, condition: exp.Expr) -> exp.Select:
        return exp.select(cell).from_(source.stored_table).where(condition)

    def bare(text: exp.Expr) -> exp.Expr:
        return exp.Lower(this=exp.Trim(this=text.copy()))

    test = tested.eq(literal)
    finds_alike = select(tested.copy(), bare(tested).eq(bare(literal))).distinct().limit(2)
    elsewhere = (
        f"{value.table.name}.{value.column}"
        for value in values
        if value[:2] != own and fold(value.value) == fold(literal.name)
    )
    yield _Comparison(
        test=quote(exp.column(column.name).eq(literal) if column else test, dialect),
        literal=literal,
        table=source.table,
        column=column,
        known=list(dict.fromkeys(known)),
        elsewhere=sorted(set(elsewhere)),
        finds_it=as_probe(select(exp.Literal.number(1), test).limit(1), dialect),
        finds_alike=as_probe(finds_alike, dialect),
    )
