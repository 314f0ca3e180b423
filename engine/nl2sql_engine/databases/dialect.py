"""What the engine needs to know of one kind of database."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.render import Spelling
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_engine.caller import Caller, GuardedStatement, Rows, Scope
from nl2sql_engine.databases.policy import PolicySubquery, Relation

LOOKUP_ROWS = 50_000
LOOKUP_COLUMNS = 30
TRIAL_ROWS = 100
TRIAL_CHARACTERS = 60
_IS_DATE_AND_ZONE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-[0-3]\d [\w/+:<>., -]{1,60}").fullmatch


@dataclass(frozen=True)
class CheckedQuery:
    """SQL that the guard admitted and the database could plan."""

    sql: str
    tables: tuple[TableName, ...]
    """The tables and views that it reads, without any system catalog."""
    selects_all: bool
    """True if it has a `*`, so that a schema change may alter its columns."""
    has_no_overloads: bool
    """True if no user has defined anything by a name that it uses."""


class CallerSession(Protocol):
    """One caller's session, for the length of one question."""

    @property
    def scope(self) -> Scope: ...

    @property
    def strategy(self) -> str:
        """The session's `nl2sql.strategy`, as it was typed."""

    async def today(self) -> Sequence[str]:
        """Returns the date, as in 2031-01-31, and the session's time zone."""

    async def roles(self) -> Collection[str]:
        """Returns the login, its present role, and the roles which that is a member of."""

    async def output_settings(self) -> Rows:
        """Returns the date, and all settings that shape a result beside its SQL."""

    async def may_read(self, sql: str, tables: Collection[TableName]) -> bool:
        """Checks privileges anew for a caller who could have forged the planner's consent."""

    def may_call_allowed_function(self, sql: str) -> bool:
        """True if checked SQL may call one of `[guard] allow_functions`, whatever that reads."""

    async def extensions(self) -> Sequence[str]:
        """Returns the installed extensions whose functions the guard admits."""

    async def tables_elsewhere(self, question: str) -> Sequence[Table]:
        """Returns the readable tables of other databases that the question names."""

    def normalise(self, sql: str) -> str:
        """Returns the SQL without comments, and with quotes that mean one thing only."""

    async def trial(self, sql: str, width: int, characters: int) -> Rows | None:
        """Briefly runs checked SQL, and returns the start of each cell in its first rows.

        It returns None if the run would be too costly or is not safe.
        """

    async def run_whole(self, sql: str, width: int) -> None:
        """Has the database compute every value of checked SQL, and raises if that fails."""

    async def access(self, among: Collection[str] | None = None) -> Mapping[TableName, Access]:
        """Returns all that the caller may read, or at least all that has these bare names."""

    async def look_up(self, tables: Sequence[Table], phrases: Sequence[str]) -> list[StoredValue]:
        """Finds the phrases that stand, in any letter case, in text columns without a sample."""

    async def rows_follow_scope(self, tables: Sequence[TableName]) -> bool:
        """True if all callers of this scope surely see the same rows of these tables."""

    async def check(
        self, sql: str, visible: Mapping[TableName, Access] | None, *, plan: bool = True
    ) -> CheckedQuery:
        """Guards and plans a query. `visible` is None for SQL that `check` once returned."""

    async def epoch(self) -> str | None:
        """Returns a cheap value that changes with every commit, if the server has one."""

    async def has_uncommitted_changes(self) -> bool: ...

    async def column_names(self, sql: str) -> list[str]: ...


class Dialect(Spelling, Protocol):
    """One kind of database: how it spells SQL, and how a caller's session is opened on it."""

    source: str
    """The name of the server or file in the store."""
    title: str
    sqlglot: str
    catalogs: str
    """The catalogs that answer questions about the schema, as a prompt names them."""
    names_columns: bool
    """True if its SQL cannot nest a query without knowing the names of its columns."""

    async def open(self, caller: Caller, expected: CheckedQuery | None = None) -> CallerSession:
        """Asks the caller's connection who it is.

        With `expected`, what is needed to check that query again may come in the same round trip.
        """

    async def guard_statement(self, sql: str, caller: Caller) -> GuardedStatement:
        """Guards one hand-written statement, and applies the caller's policy to it."""

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        """Returns the tables and views that have these lower-case names, in any schema."""

    def subquery_sql(self, subquery: PolicySubquery) -> str: ...

    def parses(self, sql: str) -> bool: ...

    def rename_columns(self, sql: str, names: Sequence[str], cells: str) -> str:
        """Returns a query that selects `cells` from the SQL's rows under these column names."""


async def checked_today(session: CallerSession) -> Sequence[str]:
    """Returns the date and time zone, or nothing if a caller has put other text in their place."""
    today = await session.today()
    return today if _IS_DATE_AND_ZONE(" ".join(map(str, today))) else ()
