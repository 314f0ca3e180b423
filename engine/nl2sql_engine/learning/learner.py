"""Studies shapes of queries against a database's index, and stores what they show."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.profiling.sampling import lacks_grants
from nl2sql_catalog.schema import Table, TableName
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.databases.resolve import resolved
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.knowledge.store import KnowledgeStore
from nl2sql_engine.learning.constants import Codes
from nl2sql_engine.learning.distil import Distiller
from nl2sql_engine.learning.observation import Finding
from nl2sql_engine.learning.shapes import Shape, Shapes, words_of
from nl2sql_engine.learning.store import KEPT, ObservationStore
from nl2sql_engine.learning.tally import Studied
from nl2sql_engine.learning.wording import Wording

SHAPES_AT_ONCE = 200
AUDIT_DELAY = timedelta(minutes=5)
"""A question's record bears the time at which it was asked, and is written later."""
_UNSAMPLED = "-- unsampled: "
"""Among a shape's fixed conditions, this names a table whose codes were not known."""
_NAMES = re.compile(r'"([^"]+)"|`([^`]+)`|([\w$]+)')


@dataclass
class Learner:
    """The one way in which queries are learnt from, whether they come from files or traffic."""

    database: str
    dialect: Dialect
    indexer: Indexer
    knowledge_store: KnowledgeStore
    store: ObservationStore
    off_path: Collection[TableName]
    """The tables that a name without a schema does not mean, where several have that name."""
    _generated: set[str] = field(default_factory=set)
    _generated_until: datetime = field(default_factory=lambda: datetime.now(UTC) - KEPT)

    async def learn(self, shapes: Shapes, advance: Callable[[int], object] = bool) -> Counter[str]:
        """Studies the shapes that are new. Returns how many statements were of each kind."""
        outcomes: Counter[str] = Counter()
        if not (new := [shape for shape in shapes.all.values() if shape.is_new]):
            return outcomes
        catalog = await self.indexer.current()
        personal = (await self.knowledge_store.current(self.database)).personal_columns
        codes = Codes(catalog, catalog.with_alike(personal))
        by_name = defaultdict(list)
        for table in catalog.tables.values():
            by_name[table.name.name.lower()].append(table)
        await self._note_generated()
        fixed = await self.store.fixed_conditions(self.database, {shape.id for shape in new})
        studied: list[tuple[Studied, list[str]]] = []

        def study(some: Sequence[Shape]) -> None:
            for shape in some:
                key = shape.id, shape.login
                outcome, findings, conditions = self._study(shape, codes, by_name, fixed.get(key))
                outcomes[outcome] += shape.statements
                if outcome == "unreadable":
                    shapes.note_unreadable(shape.sql)
                if findings:
                    fixed[key] = conditions
                    studied.append((Studied(*key, findings), conditions))

        for start in range(0, len(new), SHAPES_AT_ONCE):
            await asyncio.to_thread(study, some := new[start : start + SHAPES_AT_ONCE])
            advance(len(some))
        await self.store.save(self.database, studied)
        for shape in new:
            shape.is_new = False
        return outcomes

    async def _note_generated(self) -> None:
        """Finds our own SQL, since a person may run it, and statistics drop our comment on it."""
        since = self._generated_until - AUDIT_DELAY
        for sql, when in await self.store.generated(self.database, since):
            self._generated.add(words_of(sql, self.dialect.sqlglot))
            self._generated_until = max(self._generated_until, when)

    def _study(
        self,
        shape: Shape,
        codes: Codes,
        by_name: Mapping[str, Sequence[Table]],
        fixed: Collection[str] | None,
    ) -> tuple[str, list[Finding], list[str]]:
        """Returns a shape's kind, its findings, and the conditions that all its runs have had."""
        sql = shape.sql
        if words_of(sql, self.dialect.sqlglot) in self._generated and not shape.is_write:
            return "ours", [], []
        names = {"".join(groups).lower() for groups in _NAMES.findall(sql)}
        tables = [table for name in sorted(names) for table in by_name.get(name, ())]
        if not tables:
            return "elsewhere", [], []
        # A code that could not be kept looks like a parameter, so a sample starts the shape anew.
        gaps = [f"{_UNSAMPLED}{t.name}" for t in tables if t.unsampled or lacks_grants(t)]
        if any(text.startswith(_UNSAMPLED) and text not in gaps for text in fixed or ()):
            fixed = None
        context = QueryContext(
            self.dialect.sqlglot, tables, self.dialect.name, off_path=self.off_path
        )
        try:
            if (query := resolved(sql, context)) is None:
                return "unreadable", [], []
            distiller = Distiller(sql, query, Wording(context, codes), fixed)
            if not distiller.tables:
                return "elsewhere", [], []
            if shape.is_write:
                return "look-up", [Finding("use", table) for table in distiller.tables], []
            if not (findings := distiller.findings()):
                return "other", [], []
            kind = "report" if findings[0].kind == "read" else "look-up"
            return kind, findings, distiller.fixed + gaps
        except Exception:  # Anyone can send SQL on which the parser, or our study, trips.
            return "unreadable", [], []
