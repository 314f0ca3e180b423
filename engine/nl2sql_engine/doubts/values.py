"""Finds a text that a column is compared with, but that no row holds."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz, process
from sqlglot import exp

from nl2sql_catalog.schema import Column
from nl2sql_catalog.words import fold
from nl2sql_engine.databases.select_scope import SelectScope, Source
from nl2sql_engine.doubts.doubt import Doubt, Probe, Replacement, as_probe, quote

MOST_SHOWN = 8
LEAST_SIMILARITY = 75
_IS_DATE_OR_NUMBER = re.compile(r"[\d\s:.,+/TZ-]*").fullmatch
_OF_TEXTS = (exp.Lower, exp.Upper, exp.Trim, exp.JSONExtractScalar)


@dataclass(frozen=True)
class _Comparison:
    """A suspicion that a literal matches no row of its column."""

    test: str
    literal: exp.Expr
    table: str
    column: Column | None
    """It is None if the literal is compared with an expression."""
    known: Sequence[str]
    """The column's values that the caller may be shown."""
    elsewhere: Sequence[str]
    """The other columns that are known to hold the value."""
    finds_it: str
    finds_alike: str

    async def examine(self, probe: Probe) -> Doubt | None:
        rows = await probe(self.finds_it)
        if rows:
            return None
        written = self.literal.name
        alike = {value for value in self.known if fold(value) == fold(written)}
        if rows is None:
            # A sample proves nothing, but one of few values or of another spelling suggests it.
            if not (alike or (self.column and self.column.categorical)):
                return None
            text = f"no row in a sample of {self.table} has {self.test}"
            return self._doubt(text, alike, None)
        if self.column and self.column.is_text:
            found = await probe(self.finds_alike) or ()
            alike |= {value for (value,) in found if fold(value) == fold(written)}
        position, replacement = self.literal.meta, None
        if len(alike) == 1 and "start" in position:
            replacement = Replacement(position["start"], position["end"] + 1, min(alike))
        return self._doubt(f"no row of {self.table} has {self.test}", alike, replacement)

    def _doubt(self, text: str, alike: set[str], replacement: Replacement | None) -> Doubt:
        near = process.extract(
            self.literal.name,
            self.known,
            scorer=fuzz.ratio,
            processor=fold,
            score_cutoff=LEAST_SIMILARITY,
        )
        shown = sorted(alike) or [value for value, *_ in near]
        if not shown and self.column and (self.column.categorical or self.column.labels):
            shown = list(self.known)
        if shown:
            listed = (exp.Literal.string(value).sql() for value in shown[:MOST_SHOWN])
            text += f"; its values include {', '.join(listed)}"
        if self.elsewhere:
            text += f"; that value is stored in {', '.join(self.elsewhere[:MOST_SHOWN])}"
        advice = "Use the stored value that is meant, if there is one. Do not drop the condition."
        lasting = f"no row of {self.table} was found with {self.test} when this SQL was written"
        return Doubt(text, advice, is_grave=False, replacement=replacement, lasting_text=lasting)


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


def _comparison(
    scope: SelectScope, source: Source, tested: exp.Expr, literal: exp.Expr
) -> Iterator[_Comparison]:
    assert source.table
    column, dialect, values = scope.definition(tested), scope.context.dialect, scope.context.values
    own = (source.table.name, column.name if column else "")
    known = [value.value for value in values if value[:2] == own]
    if column:
        known += column.values
    is_text = column is None or column.is_text
    # A date or a number that no row has yet is an ordinary thing to ask for.
    if literal.name in known or (not is_text and _IS_DATE_OR_NUMBER(literal.name)):
        return
    if column and column.labels:
        if literal.name in column.labels:
            return
        known += column.labels
    elif not is_text and dialect == "postgres":
        return  # The server has accepted it as a value of the column's type.

    def select(cell: exp.Expr, condition: exp.Expr) -> exp.Select:
        table = exp.Table(**{k: source.node.args.get(k) for k in ("this", "db", "alias")}.copy())
        return exp.select(cell).from_(table).where(condition)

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
        table=source.table.name.name,
        column=column,
        known=list(dict.fromkeys(known)),
        elsewhere=sorted(set(elsewhere)),
        finds_it=as_probe(select(exp.Literal.number(1), test).limit(1), dialect),
        finds_alike=as_probe(finds_alike, dialect),
    )
