"""Decides whether a reader may be shown, and may run, the SQL that someone else was given."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, NotReadOnly, QueryError
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.words import STOP_WORDS, stems
from nl2sql_engine.browsing.answers import KeptAnswer
from nl2sql_engine.browsing.bounds import harmless_numbers
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery
from nl2sql_engine.databases.lineage import Lineage
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.english.replies import SQL_WORDS
from nl2sql_engine.learning.constants import is_unit_or_scale
from nl2sql_engine.memory.pins import Pin
from nl2sql_engine.memory.recall import Recall

MOST_PROBES = 50
_WRAPPERS = (exp.Paren, exp.Neg, exp.Cast, exp.DataType, exp.Lower, exp.Upper)
# Zero, one, a year, the start of a month, or text without a letter or a digit.
_TELLS_NOTHING = re.compile(r"[01]|(19|20)\d\d(-\d\d(-01( 00:00:00)?)?)?|[\W_]*").fullmatch


@dataclass(frozen=True)
class Sharing:
    """The part of the engine that stands between a link and its reader."""

    recall: Recall
    indexer_for: Callable[[str], Indexer]

    async def require_open(
        self, kept: KeptAnswer, caller: Caller
    ) -> tuple[KeptAnswer, CheckedQuery]:
        """Returns what the reader may be shown of an answer, and its SQL.

        It raises unless the reader may run the SQL, and may know every value that it quotes. No
        error names anything of the SQL.
        """
        if (sql := kept.sql) is None:
            raise Nl2sqlError("this question got no answer", hint="Ask it again.", sqlstate="02000")
        is_own, session = kept.login == caller.login, await self.recall.dialect.open(caller)
        access = await session.access()
        try:
            checked = await session.check(sql, access)
        except (NotPermitted, NotReadOnly, QueryError):
            raise NotPermitted(
                "this answer reads something that you may not read, or that is gone",
                hint="Ask the question in your own words, or ask for access.",
            ) from None
        if is_own and not await self.recall.is_verified_only(session):
            return kept, checked
        own = await self.recall.answering(kept.question, session)
        if own and own.is_verified and (own.sql == sql or (is_own and own.id == kept.pin)):
            return kept, checked
        if await self.recall.is_verified_only(session):
            raise NotPermitted("your role gets only verified answers, and this is none of them")
        is_protected = any(t not in access or access[t].protected for t in checked.tables)
        if is_protected and not await self._quotes_only_what_is_seen(checked, session):
            raise NotPermitted(
                "this answer may quote values from rows that you may not see",
                hint="Ask the question in your own words, for an answer from your own rows.",
            )
        if _says_no_more_than(kept, sql):
            return kept, checked
        return replace(kept, question="", arguments=[]), checked

    async def is_outdated(self, question: str, pin: Pin, is_retired: bool, caller: Caller) -> bool:
        """True if the question would no longer get the SQL of this pin."""
        session = await self.recall.dialect.open(caller)
        current = await self.recall.answering(question, session)
        if current is None or not (is_retired or current.is_verified):
            return is_retired
        return current.sql != pin.sql

    async def _quotes_only_what_is_seen(
        self, checked: CheckedQuery, session: CallerSession
    ) -> bool:
        dialect = self.recall.dialect
        query, is_own_dialect = next(readings(checked.sql, dialect.sqlglot), (None, False))
        if query is None or not is_own_dialect or any(node.comments for node in query.walk()):
            return False
        indexed = (await self.indexer_for(session.scope.database).current()).tables
        tables = [indexed[name] for name in checked.tables if name in indexed]
        context = QueryContext(dialect.sqlglot, tables, dialect.name)
        kinds = (exp.Literal, exp.RawString, exp.ByteString, exp.HexString, exp.UnicodeString)
        harmless = harmless_numbers(query)
        constants = [
            constant
            for constant in query.find_all(*kinds, exp.National, exp.Heredoc, exp.BitString)
            if not (_TELLS_NOTHING(constant.name) or id(constant) in harmless)
            and not _is_part_of_formula(constant)
        ]
        if len(constants) > MOST_PROBES:
            return False
        for constant in constants:
            probe = _probe(constant, context)
            if not (probe and await _finds_a_row(probe, session)):
                return False
        return True


def _says_no_more_than(kept: KeptAnswer, sql: str) -> bool:
    """True if each word and number of the question is in the SQL, or is one that any could have."""
    words = re.findall(r"[^\W_]+", f"{kept.question} {kept.arguments}")
    known = set(stems(sql)) | SQL_WORDS
    return all(
        word.lower() in STOP_WORDS or (stems(word) and known.issuperset(stems(word)))
        for word in words
    )


def _is_part_of_formula(constant: exp.Expr) -> bool:
    is_size = isinstance(constant.parent, exp.Limit | exp.Offset | exp.DataTypeParam)
    return is_size or is_unit_or_scale(constant)


def _probe(constant: exp.Expr, context: QueryContext) -> str | None:
    """Returns a query for a row that has the constant, in the column that it is compared with."""
    test = constant.find_ancestor(exp.Predicate, exp.Select)
    if not isinstance(test, exp.Binary | exp.In):
        return None
    sides = [test.this, *test.expressions] if isinstance(test, exp.In) else [test.left, test.right]
    value = next((side for side in sides if any(node is constant for node in side.walk())), None)
    subject = next((side for side in sides if side and side.find(exp.Column)), None)
    if value is None or subject is None or value.find(exp.Column):
        return None
    # Within a function the constant could be anything, whatever that function then gives.
    if not all(isinstance(node, _WRAPPERS) for node in value.walk() if node is not constant):
        return None
    columns = list(subject.find_all(exp.Column))
    origins = [origin for column in columns for origin in Lineage(context).of(column)]
    if len(columns) != 1 or len(origins) != 1 or not (table := context.table(origins[0][0])):
        return None
    name = next((c.name for c in table.columns if c.name.lower() == origins[0][1]), None)
    if name is None:
        return None
    stored = exp.column(context.identifier(name))
    subject = subject.transform(lambda node: stored if isinstance(node, exp.Column) else node)
    kind = type(test) if isinstance(test, exp.Like | exp.ILike) else exp.EQ
    condition = kind(this=subject, expression=value.copy()).sql(context.dialect)
    return f"SELECT 1 FROM {'.'.join(map(context.spell, table.name))} WHERE {condition} LIMIT 1"


async def _finds_a_row(probe: str, session: CallerSession) -> bool:
    with suppress(Nl2sqlError):  # A probe that fails or is too slow has shown nothing.
        checked = await session.check(probe, None, plan=False)
        return bool(await session.trial(checked.sql, 1, 1))
    return False
