"""What the engine needs to know of one make of database."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from nl2sql_catalog.render import Spelling
from nl2sql_catalog.schema import Access, Table, TableName
from nl2sql_catalog.values import StoredValue
from nl2sql_engine.caller import Caller, Rows, Scope, Screened
from nl2sql_engine.policy import Relation, StandIn

LOOKUP_ROWS = 50_000
LOOKUP_COLUMNS = 30
TRIAL_ROWS = 100
TRIAL_CHARACTERS = 60


@dataclass(frozen=True)
class Checked:
    """SQL that the guard admitted and the database could plan."""

    sql: str
    tables: tuple[TableName, ...]
    selects_all: bool
    """It has a `*`, so a schema change may alter its columns."""
    unrivalled: bool
    """No user has defined anything by a name that it uses."""


def may_call(sql: str, functions: Collection[TableName]) -> bool:
    """Such a function could read any table, whatever the query names."""
    return any(function.name.lower() in sql.lower() for function in functions)


class Session(Protocol):
    """One caller's session, for the length of one question."""

    @property
    def scope(self) -> Scope: ...

    @property
    def strategy(self) -> str:
        """Its `nl2sql.strategy`, as it was typed."""

    async def today(self) -> Sequence[str]:
        """The date, as in 2031-01-31, and the session's time zone."""

    async def roles(self) -> Collection[str]:
        """Its login, its present role, and the roles which that is a member of."""

    async def output_settings(self) -> Rows:
        """All of the session that shapes a result beside its SQL, and the date."""

    async def may_read(self, sql: str, tables: Collection[TableName]) -> bool:
        """For a caller who could have forged the planner's consent."""

    @property
    def extra_functions(self) -> Sequence[TableName]: ...

    def tidy(self, sql: str) -> str:
        """Without comments, and with quotes that mean the same under any setting."""

    async def trial(self, sql: str, width: int) -> Rows | None:
        """A glance at the start of each cell in the first rows of checked SQL. None if unwise."""

    async def access(self, among: Collection[str] | None = None) -> Mapping[TableName, Access]:
        """Everything that the caller may read, or at least all of it that has these bare names."""

    async def look_up(self, tables: Sequence[Table], phrases: Sequence[str]) -> list[StoredValue]:
        """Which phrases stand, in any letter case, in text columns that were not sampled."""

    async def rows_follow_scope(self, tables: Sequence[TableName]) -> bool:
        """Whether all callers of this scope surely see the same rows of these tables."""

    async def check(self, sql: str, visible: Mapping[TableName, Access] | None) -> Checked:
        """Guard and plan a query. `visible` is None for SQL that `check` itself once returned."""

    async def epoch(self) -> str | None:
        """A cheap value that changes with every commit on the server, if it has one."""

    async def has_uncommitted_changes(self) -> bool: ...

    async def column_names(self, sql: str) -> list[str]: ...


class Dialect(Spelling, Protocol):
    source: str
    """Names the server or file in the store."""
    title: str
    sqlglot: str
    names_columns: bool
    """Its SQL cannot nest a query without knowing the names of its columns."""

    async def open(self, caller: Caller, expected: Checked | None = None) -> Session:
        """With `expected`, what checking it again needs may be fetched in the same round trip."""

    async def screen(self, sql: str, caller: Caller) -> Screened:
        """Guard one hand-written statement, and apply the caller's policy to it."""

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        """The tables and views that have these lower-case names, in any schema."""

    def stand_in_sql(self, stand_in: StandIn) -> str: ...

    def parses(self, sql: str) -> bool: ...

    def rename_columns(self, sql: str, names: Sequence[str]) -> str: ...
