"""What one question's prompt is told of definitions and verified answers."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from nl2sql_catalog.errors import NotPermitted, NotReadOnly, OverLimit, QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.dialect import Checked, Dialect, Session
from nl2sql_engine.knowledge.entries import Entry, Knowledge, longest_mentions
from nl2sql_engine.memory.pins import Pin
from nl2sql_engine.strategies.draft import is_mistake

EXAMPLES_SHOWN = 3


@dataclass(frozen=True)
class Lessons:
    knowledge: Knowledge = field(default_factory=Knowledge)
    entries: Sequence[Entry] = ()
    examples: Sequence[Pin] = ()
    """The most alike comes first."""

    @property
    def metrics(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == "metric"]

    @property
    def tables(self) -> list[TableName]:
        sources: list[Entry | Pin] = [*self.entries, *self.examples]
        return list(dict.fromkeys(table for source in sources for table in source.tables))

    async def visible(
        self, question: str, access: Mapping[TableName, Access], session: Session
    ) -> "Lessons":
        entries = [entry for entry in self.entries if await _may_see(entry, access, session)]
        examples: list[Pin] = []
        for pin in self.examples:
            if len(examples) < EXAMPLES_SHOWN and await _may_see(pin, access, session):
                examples.append(pin)
        return Lessons(self.knowledge, longest_mentions(entries, question), examples)

    def definitions(self, checked: Checked, dialect: Dialect) -> dict[str, bool]:
        return self.knowledge.definitions(self.entries, checked, dialect)

    def ignored_by(self, checked: Checked, dialect: Dialect) -> list[str]:
        return [label for label, used in self.definitions(checked, dialect).items() if not used]


async def _may_see(
    lesson: Entry | Pin, access: Mapping[TableName, Access], session: Session
) -> bool:
    """SQL is shown only to a caller who could run it now."""
    if not all(table in access for table in lesson.tables):
        return False
    if isinstance(lesson, Entry) and not lesson.sql:
        places = zip(lesson.tables, lesson.columns, strict=False)
        return all(access[table].allows(name) for table, names in places for name in names)
    try:
        with suppress(OverLimit):  # Too costly as it stands, which a question may yet narrow.
            await session.check(lesson.sql, None)
    except (NotPermitted, NotReadOnly, QueryError) as error:
        if isinstance(lesson, Entry) and not (isinstance(error, NotReadOnly) or is_mistake(error)):
            raise  # A locked table costs an example, but must not cost a definition.
        return False
    return await session.may_read(lesson.sql, lesson.tables)
