"""What one question's prompt is told of definitions and verified answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from nl2sql_catalog.errors import NotPermitted, NotReadOnly, OverLimit, QueryError
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.schema import Access, Place, TableName
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.generation.draft import is_mistake
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry, longest_mentions
from nl2sql_engine.memory.pins import Pin
from nl2sql_engine.templates.binding import with_samples

EXAMPLES_SHOWN = 3
CLOSE = 0.5
"""The similarity from which a question probably means a definition that it does not name."""
METRIC_WORDING_TOKENS = 25


@dataclass(frozen=True)
class PromptKnowledge:
    """The instructions, definitions and verified answers that one question's prompt shows."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    entries: Sequence[KnowledgeEntry] = ()
    """Those that the question names. Its SQL must follow the metrics among them."""
    examples: Sequence[Pin] = ()
    """The verified answers, with the most similar first."""
    related: Mapping[KnowledgeEntry, float] = field(default_factory=dict)
    """Further terms and metrics, with their similarity to the question, the nearest first."""
    instructions: Sequence[KnowledgeEntry] = ()

    @property
    def metrics(self) -> list[KnowledgeEntry]:
        return [entry for entry in self.entries if entry.kind == "metric"]

    @property
    def shown(self) -> list[KnowledgeEntry]:
        """The terms and metrics for the prompt, in order of their importance."""
        own = [entry for entry in (*self.entries, *self.related) if entry.is_definition]
        return list(dict.fromkeys(e for entry in own for e in self._with_parts(entry)))

    @property
    def tokens(self) -> int:
        return sum(map(_tokens, self.shown))

    @property
    def all(self) -> list[KnowledgeEntry]:
        return [*self.entries, *self.related, *self.instructions]

    @property
    def tables(self) -> list[TableName]:
        """The tables that the prompt must show."""
        nearest = [e for e, similarity in self.related.items() if similarity >= CLOSE][:1]
        sources: list[KnowledgeEntry | Pin] = [*self.entries, *nearest, *self.examples]
        return list(dict.fromkeys(table for source in sources for table in source.tables))

    @property
    def named_tables(self) -> set[TableName]:
        """All the tables on which it depends what the caller is shown."""
        entries = self.all + [entry for entry in self.knowledge.of_kind("table") if entry.filters]
        places = (group for entry in entries for group in (entry.names, *entry.ambiguous_names))
        named = (table for group in places for table, _ in group)
        return {*self.tables, *named, *(t for entry in self.related for t in entry.tables)}

    async def visible(
        self,
        question: str,
        access: Mapping[TableName, Access],
        session: CallerSession,
        dialect: Dialect,
        room: int,
    ) -> "PromptKnowledge":
        """Keeps what the caller may see. Related definitions are kept while there is room."""

        async def may_see_whole(entry: KnowledgeEntry) -> bool:
            return all(
                [await may_see(part, access, session, dialect) for part in self._with_parts(entry)]
            )

        seen = [entry for entry in self.entries if await may_see_whole(entry)]
        examples: list[Pin] = []
        for pin in self.examples:
            if len(examples) < EXAMPLES_SHOWN and await may_see(pin, access, session, dialect):
                examples.append(pin)
        instructions = [e for e in self.instructions if await may_see(e, access, session, dialect)]
        related: dict[KnowledgeEntry, float] = {}
        entries = longest_mentions(seen, question)
        kept = PromptKnowledge(self.knowledge, entries, examples, related, instructions)
        for entry, similarity in self.related.items():
            wanted = {*kept.shown, *self._with_parts(entry)}
            fits = entry not in self.entries and sum(map(_tokens, wanted)) <= room
            if fits and await may_see_whole(entry):
                related[entry] = similarity
        return kept

    def definitions(self, checked: CheckedQuery, dialect: Dialect) -> dict[str, bool]:
        """Returns the labels of what the SQL uses, and of metrics that it should but does not."""
        unnamed = (entry for entry in self.related if entry.kind == "metric")
        followed = self.knowledge.definitions(unnamed, checked, dialect)
        named = self.knowledge.definitions(self.entries, checked, dialect)
        return named | {label: True for label, is_used in followed.items() if is_used}

    def ignored_by(self, checked: CheckedQuery, dialect: Dialect) -> list[str]:
        found = self.knowledge.definitions(self.entries, checked, dialect)
        return [label for label, is_used in found.items() if not is_used]

    def _with_parts(self, entry: KnowledgeEntry) -> list[KnowledgeEntry]:
        return [entry, *self.knowledge.parts_of(entry)] if entry.parts else [entry]


def _tokens(entry: KnowledgeEntry) -> int:
    text = " ".join([entry.name, *entry.synonyms, entry.description, entry.formula or entry.sql])
    return estimate_tokens(text) + (METRIC_WORDING_TOKENS if entry.sql else 0)


async def may_see(
    lesson: KnowledgeEntry | Pin,
    access: Mapping[TableName, Access],
    session: CallerSession,
    dialect: Dialect,
) -> bool:
    """True if the caller may be shown this. SQL is shown only to one who could run it now."""
    if not all(table in access for table in lesson.tables):
        return False
    if isinstance(lesson, KnowledgeEntry):
        columns = zip(lesson.tables, lesson.columns, strict=False)
        places = [(table, name) for table, names in columns for name in names]
        places += [] if lesson.is_of_schema else [*lesson.names, *filter(None, [lesson.date])]

        def may_read(place: Place) -> bool:
            table, column = place
            return table in access and (not column or access[table].allows(column))

        knows_each_name = all(any(map(may_read, group)) for group in lesson.ambiguous_names)
        if not (knows_each_name and all(map(may_read, places))):
            return False
        if not lesson.sql:
            return True
    sql = with_samples(lesson.sql, lesson.parameters if isinstance(lesson, Pin) else (), dialect)
    try:
        with suppress(OverLimit):  # Too costly as it stands, which a question may yet narrow.
            await session.check(sql, None)
    except (NotPermitted, NotReadOnly, QueryError) as error:
        if isinstance(lesson, KnowledgeEntry) and not (
            isinstance(error, NotReadOnly) or is_mistake(error)
        ):
            raise  # A locked table costs an example, but must not cost a definition.
        return False
    return await session.may_read(sql, lesson.tables)
