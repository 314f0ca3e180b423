"""Checks a knowledge file's entries against the live schema and the guard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sqlglot
from sqlglot import exp

from nl2sql_catalog.errors import BadInput, CannotConnect, Nl2sqlError
from nl2sql_catalog.schema import Access, Place, Table, TableName
from nl2sql_engine.databases.dialect import CallerSession, Dialect
from nl2sql_engine.databases.parsing import condition_text, conjuncts, parse_expression
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_engine.knowledge.entries import KnowledgeEntry, stemmed
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.teaching import check_example
from nl2sql_proxy.knowledge.entries import (
    ColumnEntry,
    ExampleEntry,
    FileEntry,
    Instructions,
    JoinEntry,
    MetricEntry,
    TableEntry,
    TermEntry,
)
from nl2sql_proxy.knowledge.formulas import Formulas
from nl2sql_proxy.knowledge.names import SchemaNames, spellings

LONGEST_INSTRUCTIONS = 8000


@dataclass
class Outcome:
    """The entries that passed the check, and what is wrong with the others, by their labels."""

    entries: list[KnowledgeEntry] = field(default_factory=list)
    examples: list[Pin] = field(default_factory=list)
    problems: dict[str, Nl2sqlError] = field(default_factory=dict)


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
        self.names = SchemaNames(tables)
        off_path = {name for name, own in access.items() if not own.on_path}
        self.context = QueryContext(dialect.sqlglot, tables, dialect.name, off_path=off_path)
        self.denied = sorted(table.name for table in tables if table.name not in access)
        """The tables and views that the login may not read at all."""
        self._access = access
        self._session = session
        self._dialect = dialect
        self._longest_question = longest_question

    async def check(self, entries: Mapping[str, FileEntry]) -> Outcome:
        """Checks entries, which are given by the labels that messages use for them."""
        outcome = Outcome()
        taken: dict[object, str] = {}
        formulas = Formulas([each for each in entries.values() if isinstance(each, MetricEntry)])
        for label, given in entries.items():
            try:
                if isinstance(given, Instructions):
                    outcome.entries += self._instructions(given.instructions)
                elif isinstance(given, ExampleEntry):
                    pins = await self._examples(given)
                    _claim([(canonical(p.question), p.published_to) for p in pins], label, taken)
                    outcome.examples += pins
                else:
                    entry = await self._entry(given, formulas)
                    claims = entry.terms if entry.is_definition else [(entry.tables, entry.columns)]
                    _claim([(entry.kind, claim) for claim in claims], label, taken)
                    outcome.entries.append(entry)
            except CannotConnect:
                raise
            except Nl2sqlError as error:
                outcome.problems[label] = error
        return outcome

    async def hides_every_row(self, entry: KnowledgeEntry) -> bool:
        """True if a table has rows, and its filter is quickly seen to leave none of them."""
        if not entry.filters:
            return False
        every_row = f"SELECT 1 FROM {self.table_sql(entry.tables[0])}"
        filtered = f"{every_row} WHERE {' AND '.join(entry.filters)}"
        return await self._has_row(filtered) is False and bool(await self._has_row(every_row))

    async def _has_row(self, sql: str) -> bool | None:
        """Returns None if the query fails, or would take too long."""
        try:
            checked = await self._session.check(f"{sql} LIMIT 1", self._access, plan=False)
            rows = await self._session.trial(checked.sql, 1, 1)
        except CannotConnect:
            raise
        except Nl2sqlError:
            return None
        return None if rows is None else bool(rows)

    def table_sql(self, table: TableName) -> str:
        return ".".join(map(self._dialect.name, table))

    def _instructions(self, texts: Sequence[str]) -> list[KnowledgeEntry]:
        if sum(map(len, texts)) > LONGEST_INSTRUCTIONS:
            raise BadInput(
                f"they have more than {LONGEST_INSTRUCTIONS} characters",
                hint="Every prompt carries them. Make terms of those that few questions need.",
            )
        return [
            self._with_names_in(text, KnowledgeEntry("instruction", text, (), (), text))
            for text in map(_one_line, texts)
        ]

    def _with_names_in(self, prose: str, entry: KnowledgeEntry) -> KnowledgeEntry:
        meanings = self.names.in_prose(prose)
        return replace(
            entry,
            names=tuple(meant[0] for meant in meanings if len(meant) == 1),
            ambiguous_names=tuple(meant for meant in meanings if len(meant) > 1),
        )

    async def _examples(self, given: ExampleEntry) -> list[Pin]:
        question = clean_question(given.question, self._longest_question)
        pin, _ = await check_example(
            question, given.sql, self._access, self._session, self._dialect, self.context
        )
        return [
            replace(pin, origin="knowledge", published_to=role)
            for role in dict.fromkeys(given.roles or [EVERYONE])
        ]

    async def _entry(
        self,
        given: TableEntry | ColumnEntry | TermEntry | MetricEntry | JoinEntry,
        formulas: Formulas,
    ) -> KnowledgeEntry:
        match given:
            case JoinEntry():
                return self._join(given.from_, given.to)
            case TableEntry():
                entry = await self._table(given)
            case ColumnEntry():
                entry = self._column(given)
            case TermEntry():
                entry = self._term(given)
            case MetricEntry():
                entry = await self._metric(given, formulas)
        if isinstance(given, TableEntry | ColumnEntry) and given.deprecated is not None:
            advice = _one_line(given.deprecated)
            entry = replace(entry, deprecated=advice, advice_names=self._advised(advice, entry))
        description = _one_line(given.description or "")
        return replace(entry, description=description, synonyms=given.synonyms or ())

    def _advised(self, advice: str, entry: KnowledgeEntry) -> tuple[Place, ...]:
        """Returns what the advice names. Here a plain word is a name too, as in "use orders"."""
        plain = (
            place
            for word in advice.replace(",", " ").split()
            for place in self.names.tables.all(word.strip("."))
            or self.names.columns.all(f"{entry.tables[0]}.{word.strip('.')}")
        )
        named = (
            place
            for meant in self.names.in_prose(advice)
            for place in [own for own in meant if own[0] == entry.tables[0]] or meant
        )
        return tuple(dict.fromkeys([*named, *plain]))

    async def _table(self, given: TableEntry) -> KnowledgeEntry:
        table, _ = self.names.tables.find(given.name)
        entry = KnowledgeEntry("table", table.name, (table,))
        if not given.filter:
            return entry
        dialect = self._dialect.sqlglot
        try:
            condition = parse_expression(given.filter, dialect)
        except (sqlglot.errors.SqlglotError, RecursionError, ValueError):
            condition = None
        if not isinstance(condition, exp.Condition) or isinstance(condition, exp.Query):
            raise BadInput(
                "its filter is not one condition", hint='For example: filter = "deleted_at IS NULL"'
            )
        for node in condition.find_all(exp.Table):  # A caller's search path may differ from ours.
            if known := self.context.table(node):
                node.set("db", self.context.identifier(known.name.schema))
        filters = tuple(condition_text(part, dialect) for part in conjuncts(condition))
        sql = f"SELECT 1 FROM {self.table_sql(table)} WHERE {' AND '.join(filters)}"
        checked = await self._session.check(sql, self._access)
        names: list[Place] = [(name, "") for name in checked.tables]
        for scope in scopes(sqlglot.parse_one(sql, dialect), self.context):
            for source, name in filter(None, map(scope.place, scope.columns())):
                if source.table and (column := source.column(name)):
                    names.append((source.table.name, column.name))
        return replace(entry, filters=filters, names=tuple(dict.fromkeys(names)))

    def _column(self, given: ColumnEntry) -> KnowledgeEntry:
        table, column = self.names.columns.find(given.name)
        return KnowledgeEntry(
            "column",
            f"{table.name}.{column}",
            (table,),
            ((column,),),
            personal=given.personal,
            values=tuple((given.values or {}).items()),
        )

    def _term(self, given: TermEntry) -> KnowledgeEntry:
        if not (stemmed(given.name) and given.description):
            raise BadInput(
                "it needs a word for its name, and a description",
                hint='For example: description = "A customer who has paid in the last year"',
            )
        tables = tuple(self.names.tables.find(name)[0] for name in given.tables or ())
        entry = KnowledgeEntry("term", _one_line(given.name), tables)
        return self._with_names_in(given.description, entry)

    async def _metric(self, given: MetricEntry, formulas: Formulas) -> KnowledgeEntry:
        sql, parts = formulas.written_out(given), formulas.parts(given)
        if not (stemmed(given.name) and self._dialect.parses(sql)):
            raise BadInput(
                "it needs a word for its name, and a whole, well-formed query for its sql",
                hint='For example: sql = "SELECT sum(amount) FROM orders WHERE paid"',
            )
        checked = await self._session.check(sql, self._access)
        date = self.names.columns.find(given.date) if given.date else None
        if date and date[0] not in checked.tables:
            raise BadInput(
                f"its SQL does not read the table of its date, {given.date}",
                hint="Join that table, or name another column.",
            )
        return KnowledgeEntry(
            "metric",
            given.name,
            checked.tables,
            sql=checked.sql,
            formula=self._session.normalise(given.sql) if parts else "",
            parts=tuple(part.name for part in parts),
            date=date,
        )

    def _join(self, *sides: Sequence[str]) -> KnowledgeEntry:
        ends = [[self.names.columns.find(name) for name in side] for side in sides]
        if len(ends[0]) != len(ends[1]) or any(len(dict(end)) > 1 for end in ends):
            raise BadInput(
                "from and to must name equally many columns, each of one table",
                hint='For example: from = "orders.buyer" and to = "customers.id"',
            )
        name = " and ".join(
            f"{spellings(one)[0]} = {spellings(other)[0]}" for one, other in zip(*ends, strict=True)
        )
        columns = tuple(tuple(column for _, column in end) for end in ends)
        return KnowledgeEntry("join", name, tuple(end[0][0] for end in ends), columns)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _claim(claims: Iterable[object], label: str, taken: dict[object, str]) -> None:
    for claim in claims:
        if (other := taken.setdefault(claim, label)) != label:
            raise BadInput(f"{other} stands for the same", hint="Keep one of them.")
