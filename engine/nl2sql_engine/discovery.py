"""Tells a caller what can be asked: the verified questions and metrics, and the tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.words import overlap
from nl2sql_engine.caller import Answer, Caller
from nl2sql_engine.databases.dialect import CallerSession, Dialect
from nl2sql_engine.finding.preparation import Preparation
from nl2sql_engine.generation.prompt_knowledge import may_see
from nl2sql_engine.knowledge.entries import KnowledgeEntry
from nl2sql_engine.limits.rate import RateLimit
from nl2sql_engine.memory.pins import Pin
from nl2sql_engine.memory.recall import Recall, for_caller
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.trace import Trace

EXAMPLE_COLUMNS = ("kind", "question", "description")
TABLE_COLUMNS = ("name", "description")
MOST_EXAMPLES, MOST_TABLES = 200, 20
MOST_CONSIDERED = 10_000
NEAREST_NAMED = 3


@dataclass(frozen=True)
class Discovery:
    """The part of the engine that serves `nl2sql_examples` and `nl2sql_tables`."""

    recall: Recall
    preparation: Preparation
    rate: RateLimit
    longest_question: int

    async def examples(self, words: str, caller: Caller) -> Answer:
        """Lists what the caller could use: all that is newest, or what shares the most words."""
        self.rate.count(caller.login)
        session, dialect = await self.recall.dialect.open(caller), self.recall.dialect
        pins = await self.recall.pins.verified_for(session.scope, MOST_CONSIDERED)
        offers: list[Pin | KnowledgeEntry] = []
        if not await self.recall.is_verified_only(session):
            knowledge = await self.preparation.knowledge_store.current(session.scope.database)
            offers += knowledge.of_kind("metric")
        offers += (pin for pin in await for_caller(pins, session) if not pin.flag)
        if words.strip():
            shares = [(overlap(words, " ".join(_row(offer)[1:])), offer) for offer in offers]
            offers = [offer for share, offer in sorted(shares, key=lambda s: -s[0]) if share]
        access, rows = await session.access(), dict[tuple[str, str], Sequence[str]]()
        for offer in offers:
            kind, question, _ = row = _row(offer)
            is_new = (kind, canonical(question)) not in rows and len(rows) < MOST_EXAMPLES
            if is_new and await may_see(offer, access, session, dialect):
                rows[kind, canonical(question)] = row
        return listing(EXAMPLE_COLUMNS, list(rows.values()), dialect)

    async def tables(self, words: str, caller: Caller) -> Answer:
        self.rate.count(caller.login)
        if not words.strip():
            raise BadInput("nl2sql_tables needs some words", hint="Write nl2sql_tables('orders').")
        preparation, question = self.preparation, clean_question(words, self.longest_question)
        session, tokens = await preparation.dialect.open(caller), preparation.schema_tokens
        found = (await preparation.retrieve(question, "", session, tokens, Trace(caller))).selection
        rows = [(found.renderer.table_name(table.name), table.comment) for table in found.tables]
        return listing(TABLE_COLUMNS, rows[:MOST_TABLES], preparation.dialect)

    async def nearest(self, question: str, session: CallerSession) -> list[str]:
        """Returns the verified questions that are most like one which got no answer."""
        preparation, named = self.preparation, list[str]()
        semantic = preparation.indexer_for(session.scope.database).semantic
        similar = await preparation.examples.most_similar(question, session, semantic)
        names = {table.name for pin in similar for table in pin.tables}
        access = await session.access(names) if names else {}
        for pin in similar:
            is_wanted = len(named) < NEAREST_NAMED
            if is_wanted and await may_see(pin, access, session, preparation.dialect):
                named.append(pin.question)
        return named


def listing(columns: Sequence[str], rows: Sequence[Sequence[str]], dialect: Dialect) -> Answer:
    """Returns an answer whose SQL gives these rows of texts."""

    def select(row: Sequence[str]) -> str:
        cells = zip(map(dialect.literal, row), columns, strict=True)
        return "SELECT " + ", ".join(f"{cell} AS {name}" for cell, name in cells)

    sql = " UNION ALL ".join(map(select, rows)) or f"{select([''] * len(columns))} LIMIT 0"
    return Answer(sql, {}, columns=columns, listed=rows)


def _row(offer: Pin | KnowledgeEntry) -> tuple[str, str, str]:
    if isinstance(offer, KnowledgeEntry):
        return "metric", offer.name, offer.description
    slots = (f"{p.name}: {'list of ' if p.is_list else ''}{p.kind}" for p in offer.parameters)
    return "template" if offer.parameters else "question", offer.question, ", ".join(slots)
