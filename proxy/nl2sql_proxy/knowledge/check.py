"""Checks a knowledge file's entries against the live schema and the guard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial

from nl2sql_catalog.errors import BadInput, CannotConnect, Nl2sqlError
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.databases.dialect import CallerSession, Dialect
from nl2sql_engine.knowledge.entries import KnowledgeEntry, stemmed
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.teaching import check_example
from nl2sql_proxy.knowledge.entries import (
    ColumnEntry,
    ExampleEntry,
    FileEntry,
    JoinEntry,
    MetricEntry,
    TableEntry,
)
from nl2sql_proxy.knowledge.file import describe_problem

Place = tuple[TableName, str]
"""A column, or with no name the table itself."""


@dataclass
class Outcome:
    """The entries that passed the check, and what is wrong with the others."""

    entries: list[KnowledgeEntry] = field(default_factory=list)
    examples: list[Pin] = field(default_factory=list)
    passed: list[FileEntry] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Names:
    """The tables or columns that a file can name. A name is not split, as a part may hold a dot."""

    def __init__(self, what: str, places: Iterable[Place]) -> None:
        self._what = what
        self._places: dict[str, set[Place]] = defaultdict(set)
        for place in places:
            for name in _spellings(place):
                self._places[name.lower()].add(place)

    def find(self, name: str) -> Place:
        alike = self._places.get(name.lower(), set())
        found = sorted({place for place in alike if name in _spellings(place)} or alike)
        if len(found) == 1:
            return found[0]
        if found:
            whole = " or ".join(_spellings(place)[-1] for place in found)
            raise BadInput(f"{name} could be several {self._what}s", hint=f"Write {whole}.")
        close = get_close_matches(name.lower(), self._places, n=1)
        form = "table.column" if self._what == "column" else "table"
        hint = f"Did you mean {close[0]}?" if close else f"Write {form} or schema.{form}."
        raise BadInput(f"there is no {self._what} {name}", hint=hint)

    def shortest(self, place: Place) -> str:
        short, whole = _spellings(place)
        return short if self._places[short.lower()] == {place} else whole


def _spellings(place: Place) -> list[str]:
    table, column = place
    return [f"{name}.{column}" if column else name for name in (table.name, str(table))]


class Checker:
    """The checker of entries against one database, as the URL's login sees it."""

    def __init__(
        self,
        tables: Sequence[Table],
        access: Mapping[TableName, Access],
        session: CallerSession,
        dialect: Dialect,
        longest_question: int,
    ) -> None:
        self.tables = Names("table", ((table.name, "") for table in tables))
        self.columns = Names("column", ((t.name, c.name) for t in tables for c in t.columns))
        self._access = access
        self._session = session
        self._dialect = dialect
        self._longest_question = longest_question

    async def check(self, entries: Mapping[str, FileEntry]) -> Outcome:
        """Checks entries, which are given by the labels that messages use for them."""
        outcome = Outcome()
        taken: dict[object, str] = {}
        for label, given in entries.items():
            try:
                if isinstance(given, ExampleEntry):
                    pins = await self._examples(given)
                    _claim([(canonical(p.question), p.published_to) for p in pins], label, taken)
                    outcome.examples += pins
                else:
                    entry = await self._entry(given)
                    claims = entry.terms if entry.sql else [(entry.tables, entry.columns)]
                    _claim([(entry.kind, claim) for claim in claims], label, taken)
                    outcome.entries.append(entry)
                outcome.passed.append(given)
            except CannotConnect:
                raise
            except Nl2sqlError as error:
                outcome.problems.append(describe_problem(label, error))
        return outcome

    async def _examples(self, given: ExampleEntry) -> list[Pin]:
        question = clean_question(given.question, self._longest_question)
        sql = given.sql
        checked = await check_example(question, sql, self._access, self._session, self._dialect)
        return [
            Pin(question, checked.sql, checked.tables, "knowledge", published_to=role)
            for role in dict.fromkeys(given.roles or [EVERYONE])
        ]

    async def _entry(
        self, given: TableEntry | ColumnEntry | MetricEntry | JoinEntry
    ) -> KnowledgeEntry:
        if isinstance(given, JoinEntry):
            return self._join(given.from_, given.to)
        name = given.name
        described = partial(
            KnowledgeEntry,
            description=" ".join((given.description or "").split()),
            synonyms=given.synonyms or (),
        )
        if isinstance(given, TableEntry):
            table, _ = self.tables.find(name)
            return described("table", table.name, (table,))
        if isinstance(given, ColumnEntry):
            table, column = self.columns.find(name)
            name = f"{table.name}.{column}"
            return described("column", name, (table,), ((column,),), personal=given.personal)
        if not (stemmed(name) and self._dialect.parses(given.sql)):
            raise BadInput(
                "it needs a word for its name, and a whole, well-formed query for its sql",
                hint='For example: sql = "SELECT sum(amount) FROM orders WHERE paid"',
            )
        checked = await self._session.check(given.sql, self._access)
        return described("metric", name, checked.tables, sql=checked.sql)

    def _join(self, *sides: Sequence[str]) -> KnowledgeEntry:
        ends = [[self.columns.find(name) for name in side] for side in sides]
        if len(ends[0]) != len(ends[1]) or any(len(dict(end)) > 1 for end in ends):
            raise BadInput(
                "from and to must name equally many columns, each of one table",
                hint='For example: from = "orders.buyer" and to = "customers.id"',
            )
        name = " and ".join(
            f"{_spellings(one)[0]} = {_spellings(other)[0]}"
            for one, other in zip(*ends, strict=True)
        )
        columns = tuple(tuple(column for _, column in end) for end in ends)
        return KnowledgeEntry("join", name, tuple(end[0][0] for end in ends), columns)


def _claim(claims: Iterable[object], label: str, taken: dict[object, str]) -> None:
    for claim in claims:
        if (other := taken.setdefault(claim, label)) != label:
            raise BadInput(f"{other} stands for the same", hint="Keep one of them.")
