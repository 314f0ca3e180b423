"""What one query shows, and what many queries show together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from nl2sql_catalog.schema import ForeignKey, Place, TableName, digest

Kind = Literal["filter", "inherited filter", "join", "label", "measure", "read", "use"]
"""A table is read by reports, and used by look-ups and writes."""


@dataclass(frozen=True)
class Finding:
    """One thing that a query shows. Its text has no constants but codes and scales."""

    kind: Kind
    table: TableName
    text: str = ""
    """SQL in which each column has the name of its table before it."""
    names: tuple[Place, ...] = ()
    """The columns in the text. For a read, they are those that the report uses."""
    codes: tuple[Place, ...] = ()
    """The columns whose codes the text quotes."""
    name: str = ""
    """The name of a measure, or the label of a code."""
    rests_on: tuple[Place, ...] = ()
    """Further tables and columns, without which it would not have been found."""
    varied: tuple[Place, ...] = ()
    """For a read, the columns that the report groups by, or compares with a parameter."""
    filters: tuple[Finding, ...] = ()
    """For a measure, the fixed conditions of its report."""
    date: Place | None = None
    key: ForeignKey | None = None
    """For a join, the foreign key that it amounts to, if it has no other condition."""
    is_choice: bool = False
    """True for a filter that picks some codes, rather than leaving some rows out."""

    @cached_property
    def id(self) -> str:
        return digest([self.kind, *self.table, self.text, self.name])[:8]

    @property
    def places(self) -> tuple[Place, ...]:
        """All that a caller must be allowed to read, to be told of it."""
        of_filters = (place for condition in self.filters for place in condition.names)
        return (*self.names, *self.rests_on, *of_filters, *filter(None, [self.date]))

    @property
    def all_codes(self) -> tuple[Place, ...]:
        return (*self.codes, *(place for condition in self.filters for place in condition.codes))


@dataclass(frozen=True)
class Observation:
    """A finding with the numbers of distinct queries and of logins that are behind it."""

    finding: Finding
    reports: int
    logins: int
    support: float
    """Its weight, to which one login adds only so much, and old queries less."""
    among: int = 0
    """For a filter, the number of reports that could have had it."""
    is_strong: bool = False
    """True for a filter that nearly every report has."""

    @property
    def evidence(self) -> str:
        count, noun = self.among or self.reports, "report"
        if self.finding.kind == "use":
            noun = "statement"
        share = f"{self.reports} of " if self.among else ""
        logins = f" by {self.logins} logins" if self.logins > 1 else ""
        return f"{share}{count} {noun}{'s' if count > 1 else ''}{logins}"

    @property
    def wording(self) -> str:
        finding = self.finding
        if finding.kind == "label":
            return f"{finding.text} means {finding.name!r}"
        if finding.kind in ("read", "use"):
            return ", ".join(column for _, column in finding.names)
        if finding.kind != "measure":
            return finding.text
        conditions = " AND ".join(condition.text for condition in finding.filters)
        name = finding.name and f" AS {finding.name}"
        date = f", dated by {finding.date[0].name}.{finding.date[1]}" if finding.date else ""
        return finding.text + name + (conditions and f" WHERE {conditions}") + date


@dataclass(frozen=True)
class Observations:
    """All that has been learnt of one database, the best supported first."""

    all: Sequence[Observation] = ()

    def of(self, table: TableName, *kinds: Kind) -> list[Observation]:
        return [each for each in self._by_table.get(table, ()) if each.finding.kind in kinds]

    @cached_property
    def _by_table(self) -> dict[TableName, list[Observation]]:
        found = defaultdict(list)
        for observation in self.all:
            found[observation.finding.table].append(observation)
        return dict(found)
