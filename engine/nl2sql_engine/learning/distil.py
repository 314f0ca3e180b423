"""Distils one query into findings: its joins, filters, labels and measures."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from sqlglot import exp

from nl2sql_catalog.schema import Place, TableName
from nl2sql_catalog.words import has_name, split_words
from nl2sql_engine.databases.select_scope import SelectScope, scopes
from nl2sql_engine.learning.constants import is_label, is_measure_name
from nl2sql_engine.learning.joins import Joins
from nl2sql_engine.learning.observation import Finding
from nl2sql_engine.learning.wording import Worded, Wording

MOST_FINDINGS = 200
_IS_DATE_TYPE = re.compile(r"date|timestamp", re.IGNORECASE).search
_FORMULAS = (exp.Add, exp.Sub, exp.Mul, exp.Div)


@dataclass(frozen=True)
class Distiller:
    """The study of one parsed query."""

    sql: str
    query: exp.Expr
    wording: Wording
    fixed_before: Collection[str] | None
    """The conditions that earlier runs of its shape had. Any other has a parameter."""

    def findings(self) -> list[Finding]:
        """Returns nothing for a glance at a table, and only uses and joins for a look-up."""
        if self._is_glance:
            return []
        joins = list(self._joins.findings(self._word_condition))
        if self._is_look_up:
            return [Finding("use", table) for table in self.tables] + joins
        filters = [finding for scope in self._scopes for finding in self._filters(scope)]
        found = [*self._reads(), *filters, *self._inherited(filters), *joins]
        for scope in self._scopes:
            found += [*self._measures(scope), *self._labels(scope)]
        return list({finding.id: finding for finding in found}.values())[:MOST_FINDINGS]

    @cached_property
    def tables(self) -> list[TableName]:
        sources = (source for scope in self._scopes for source in scope.sources)
        return list(dict.fromkeys(source.table.name for source in sources if source.table))

    @property
    def fixed(self) -> list[str]:
        """The conditions that every run of its shape has had."""
        tests = (test for scope in self._scopes for test in scope.conditions)
        return [w.text for w in map(self._word_condition, tests) if w and w.is_whole]

    @cached_property
    def _scopes(self) -> list[SelectScope]:
        return scopes(self.query, self.wording.context)

    @cached_property
    def _joins(self) -> Joins:
        return Joins(self._scopes, self.wording)

    @property
    def _is_glance(self) -> bool:
        return not self.query.find(exp.Where, exp.Join, exp.Group, exp.Sum, exp.Avg, exp.Case)

    @property
    def _is_look_up(self) -> bool:
        """True if it fetches the rows of one thing, as an application does."""
        if self.query.find(exp.Group, exp.Sum, exp.Avg):
            return False
        for test in (test for scope in self._scopes for test in scope.conditions):
            is_pick = (
                isinstance(test, exp.EQ | exp.In) and len(list(test.find_all(exp.Column))) == 1
            )
            if is_pick and (place := self.wording.place(test.this)) and self._identifies(place):
                return True
        return False

    def _identifies(self, place: Place) -> bool:
        table = self.wording.codes.catalog.tables[place[0]]
        column = table.column(place[1])
        assert column
        keys = [table.primary_key, *table.unique_keys, *(k.columns for k in table.foreign_keys)]
        is_key = (column.name,) in keys or split_words(column.name)[-1:] == ["id"]
        is_unique = column.profile and column.profile.is_unique and not self._is_date(place)
        return bool(is_key or is_unique or column.personal) and not self.wording.codes.has_codes(
            place
        )

    def _word_condition(self, test: exp.Expr) -> Worded | None:
        worded = self.wording.word(test)
        if worded and self.fixed_before is not None and worded.text not in self.fixed_before:
            return self.wording.word(test, with_codes=False)
        return worded

    def _filters(self, scope: SelectScope) -> Iterator[Finding]:
        for test in scope.conditions:
            worded = self._word_condition(test)
            if worded and worded.is_whole and len({table for table, _ in worded.names}) == 1:
                is_choice = isinstance(test, exp.EQ | exp.In) and bool(worded.codes)
                table = worded.names[0][0]
                yield Finding(
                    "filter", table, worded.text, worded.names, worded.codes, is_choice=is_choice
                )

    def _reads(self) -> Iterator[Finding]:
        varied: list[Place] = []
        for scope in self._scopes:
            for test in scope.conditions:
                worded = self._word_condition(test)
                if not (worded and worded.is_whole):
                    varied += self.wording.places(test)
            # A report that shows each kind of row apart is no evidence against a filter.
            for node in scope.own(exp.Group, exp.Case, exp.Filter, exp.Count):
                varied += self.wording.places(node)
            varied += self._grouped(scope)
        used = [place for place in self.wording.places(self.query) if has_name(self.sql, place[1])]
        for table in self.tables:
            names = tuple(place for place in used if place[0] == table)
            yield Finding("read", table, names=names, varied=tuple(dict.fromkeys(varied)))

    def _grouped(self, scope: SelectScope) -> list[Place]:
        outputs = scope.select.selects if scope.select.args.get("group") else []
        plain = (output for output in outputs if not output.find(exp.AggFunc))
        return [place for output in plain for place in self.wording.places(output)]

    def _inherited(self, filters: list[Finding]) -> Iterator[Finding]:
        for table in self.tables:
            ancestors = self._joins.ancestors(table)
            for finding in filters:
                if finding.table in ancestors:
                    yield replace(finding, kind="inherited filter", table=table)

    def _measures(self, scope: SelectScope) -> Iterator[Finding]:
        """Yields each total or formula that the report gives a name."""
        tested = [place for test in scope.conditions for place in self.wording.places(test)]
        where = scope.select.args.get("where")
        by_where = self.wording.places(where) if where else ()
        filters = tuple(f for f in self._filters(scope) if set(f.names) <= set(by_where))
        dated = [place for place in (*by_where, *self._grouped(scope)) if self._is_date(place)]
        dated = [place for place in dated if not any(place in f.names for f in filters)]
        sources = [source.table.name for source in scope.sources if source.table]
        for output in scope.select.selects if scope.is_plain else ():
            formula = _without_affixes(output.unalias())
            if not (formula.find(exp.AggFunc, *_FORMULAS) and self._is_name(output.alias)):
                continue
            if (worded := self.wording.word(formula)) and worded.is_whole:
                is_total = bool(formula.find(exp.AggFunc))
                yield Finding(
                    "measure",
                    worded.names[0][0] if worded.names else self._joins.finest(sources),
                    worded.text,
                    worded.names,
                    worded.codes,
                    name="_".join(split_words(output.alias)),
                    rests_on=tuple(dict.fromkeys([*((t, "") for t in sources), *tested])),
                    filters=filters,
                    date=dated[0] if dated and is_total else None,
                )

    def _is_name(self, alias: str) -> bool:
        """False also for an alias that repeats a constant which is not kept, as in acme_sales."""
        return is_measure_name(alias) and self._secret_words.isdisjoint(split_words(alias))

    @cached_property
    def _secret_words(self) -> set[str]:
        tests = [t for scope in self._scopes for t in scope.conditions]
        worded = ((test, self.wording.word(test)) for test in tests)
        dropped = (test for test, kept in worded if not (kept and kept.is_whole))
        texts = (text.name for test in dropped for text in test.find_all(exp.Literal))
        return {word for text in texts for word in split_words(text)}

    def _is_date(self, place: Place) -> bool:
        column = self.wording.codes.catalog.tables[place[0]].column(place[1])
        assert column
        return bool(
            _IS_DATE_TYPE(f"{column.type} {column.profile.format if column.profile else ''}")
        )

    def _labels(self, scope: SelectScope) -> Iterator[Finding]:
        """Yields the label of each code, from a CASE that only names a column's codes."""
        for case in scope.own(exp.Case):
            places, by_code = self.wording.places(case), defaultdict(list)
            if len(places) != 1 or case.find_ancestor(exp.AggFunc):
                continue
            for branch in case.args["ifs"]:
                test = branch.this.unnest()
                is_equality = isinstance(test, exp.EQ) and self.wording.place(test.this)
                code = test if self.wording.place(case.this) else is_equality and test.expression
                label = branch.args["true"]
                if isinstance(code, exp.Literal) and label.is_string and is_label(label.name):
                    by_code[code].append(label.name)
            table, column = places[0]
            subject = (
                f"{self.wording.context.spell(table.name)}.{self.wording.context.spell(column)}"
            )
            for code, labels in by_code.items():
                if self.wording.codes.is_seen(places[0], code.name):
                    text = f"{subject} = {code.sql(self.wording.context.dialect, comments=False)}"
                    yield Finding("label", table, text, places, places, name=labels[0])


def _without_affixes(formula: exp.Expr) -> exp.Expr:
    """Strips the text that is put before or after a number, as in 'FY' || year."""
    while isinstance(formula, exp.DPipe) and (
        formula.this.is_string or formula.expression.is_string
    ):
        formula = formula.expression if formula.this.is_string else formula.this
    return formula
