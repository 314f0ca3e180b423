"""What one question's prompt is told of definitions and verified answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from nl2sql_catalog.errors import NotPermitted, NotReadOnly, OverLimit, QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.generation.draft import is_mistake
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry, longest_mentions
from nl2sql_engine.memory.pins import Pin

EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class PromptKnowledge:
    """The definitions and verified answers that one question's prompt shows."""

    knowledge: Knowledge = field(default_factory=Knowledge)
    entries: Sequence[KnowledgeEntry] = ()
    examples: Sequence[Pin] = ()
    """The verified answers, with the most similar first."""

    @property
    def metrics(self) -> list[KnowledgeEntry]:
        return [entry for entry in self.entries if entry.kind == "metric"]

    @property
    def tables(self) -> list[TableName]:
        sources: list[KnowledgeEntry | Pin] = [*self.entries, *self.examples]
        return list(dict.fromkeys(table for source in sources for table in source.tables))

    async def visible(
        self, question: str, access: Mapping[TableName, Access], session: CallerSession
    ) -> "PromptKnowledge":
        entries = [entry for entry in self.entries if await may_see(entry, access, session)]
        examples: list[Pin] = []
        for pin in self.examples:
            if len(examples) < EXAMPLES_SHOWN and await may_see(pin, access, session):
                examples.append(pin)
        return PromptKnowledge(self.knowledge, longest_mentions(entries, question), examples)

    def definitions(self, checked: CheckedQuery, dialect: Dialect) -> dict[str, bool]:
        return self.knowledge.definitions(self.entries, checked, dialect)

    def ignored_by(self, checked: CheckedQuery, dialect: Dialect) -> list[str]:
        return [label for label, used in self.definitions(checked, dialect).items() if not used]


async def may_see(
    lesson: KnowledgeEntry | Pin, access: Mapping[TableName, Access], session: CallerSession
) -> bool:
    """True if the caller may be shown this. SQL is shown only to one who could run it now."""
    if not all(table in access for table in lesson.tables):
        return False
    if isinstance(lesson, KnowledgeEntry) and not lesson.sql:
        places = zip(lesson.tables, lesson.columns, strict=False)
        return all(access[table].allows(name) for table, names in places for name in names)
    try:
        with suppress(OverLimit):  # Too costly as it stands, which a question may yet narrow.
            await session.check(lesson.sql, None)
    except (NotPermitted, NotReadOnly, QueryError) as error:
        if isinstance(lesson, KnowledgeEntry) and not (
            isinstance(error, NotReadOnly) or is_mistake(error)
        ):
            raise  # A locked table costs an example, but must not cost a definition.
        return False
    return await session.may_read(lesson.sql, lesson.tables)
