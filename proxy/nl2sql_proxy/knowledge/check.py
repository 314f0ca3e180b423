"""Holds a knowledge file's entries against the live schema and the guard."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from nl2sql_catalog.errors import BadInput, CannotConnect, Nl2sqlError
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.dialect import Dialect, Session
from nl2sql_engine.knowledge.entries import Entry, stemmed
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.memory.teaching import check_example
from nl2sql_engine.question import canonical, clean_question
from nl2sql_proxy.knowledge.file import Written

Place = tuple[TableName, str]
"""A column, or with no name the table itself."""


@dataclass
class Outcome:
    entries: list[Entry] = field(default_factory=list)
    examples: list[Pin] = field(default_factory=list)
    passed: list[Written] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Names:
    """Whole names are compared, since a part can itself hold a dot."""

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
    return [name + f".{column}" * bool(column) for name in (table.name, str(table))]


class Checker:
    def __init__(
        self,
        tables: Sequence[Table],
        access: Mapping[TableName, Access],
        session: Session,
        dialect: Dialect,
        longest_question: int,
    ) -> None:
        self.tables = Names("table", ((table.name, "") for table in tables))
        self.columns = Names("column", ((t.name, c.name) for t in tables for c in t.columns))
        self._access = access
        self._session = session
        self._dialect = dialect
        self._longest_question = longest_question

    async def check(self, written: Iterable[Written]) -> Outcome:
        outcome = Outcome()
        taken: dict[object, Written] = {}
        for given in written:
            try:
                if given.kind == "example":
                    pins = await self._examples(given)
                    _claim([(canonical(p.question), p.published_to) for p in pins], given, taken)
                    outcome.examples += pins
                else:
                    entry = await self._entry(given)
                    claims = entry.terms if entry.sql else [(entry.tables, entry.columns)]
                    _claim([(entry.kind, claim) for claim in claims], given, taken)
                    outcome.entries.append(entry)
                outcome.passed.append(given)
            except CannotConnect:
                raise
            except Nl2sqlError as error:
                outcome.problems.append(given.problem(error))
        return outcome

    async def _examples(self, given: Written) -> list[Pin]:
        question = clean_question(given.fields["question"], self._longest_question)
        sql = given.fields["sql"]
        checked = await check_example(question, sql, self._access, self._session, self._dialect)
        return [
            Pin(question, checked.sql, checked.tables, "knowledge", published_to=role)
            for role in dict.fromkeys(given.fields.get("roles", [EVERYONE]))
        ]

    async def _entry(self, given: Written) -> Entry:
        if given.kind == "join":
            return self._join(given.fields["from"], given.fields["to"])
        name, synonyms = given.fields["name"], given.fields.get("synonyms", ())
        notes = " ".join(given.fields.get("description", "").split()), synonyms
        if given.kind == "table":
            table, _ = self.tables.find(name)
            return Entry("table", table.name, (table,), (), *notes)
        if given.kind == "column":
            table, column = self.columns.find(name)
            return Entry("column", f"{table.name}.{column}", (table,), ((column,),), *notes)
        if not (stemmed(name) and self._dialect.parses(given.fields["sql"])):
            raise BadInput(
                "it needs a word for its name, and a whole, well-formed query for its sql",
                hint='For example: sql = "SELECT sum(amount) FROM orders WHERE paid"',
            )
        checked = await self._session.check(given.fields["sql"], self._access)
        return Entry("metric", name, checked.tables, (), *notes, checked.sql)

    def _join(self, *sides: Sequence[str]) -> Entry:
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
        return Entry("join", name, tuple(end[0][0] for end in ends), columns)


def _claim(claims: Iterable[object], given: Written, taken: dict[object, Written]) -> None:
    for claim in claims:
        if (other := taken.setdefault(claim, given)) is not given:
            raise BadInput(f"{other} stands for the same", hint="Keep one of them.")
