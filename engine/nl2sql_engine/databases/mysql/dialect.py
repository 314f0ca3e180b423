"""The dialect of MySQL and MariaDB."""

from collections.abc import Sequence
from typing import cast

from nl2sql_catalog.databases.mysql.source import MysqlSource
from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.errors import NotSupported
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Caller, GuardedStatement, PreparingCaller, Scope
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.databases.lexer import Lexer, Token
from nl2sql_engine.databases.mysql.rules import MYSQL
from nl2sql_engine.databases.mysql.session import MysqlSession
from nl2sql_engine.databases.mysql.tokens import mysql_token_rules
from nl2sql_engine.databases.mysql_sqlite.dialect import MysqlSqliteDialect
from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.refusals import tells_of_withheld_rows
from nl2sql_engine.options import GuardOptions, LimitOptions, PolicyOptions, TenancyOptions

# Each changes what SQL means, and so could turn a row filter into its opposite.
_OTHER_SYNTAXES = word_set(
    "ORACLE MSSQL HIGH_NOT_PRECEDENCE EMPTY_STRING_IS_NULL PAD_CHAR_TO_FULL_LENGTH"
)


class MysqlDialect(MysqlSqliteDialect):
    """The `Dialect` of MySQL and MariaDB."""

    title = "MySQL"

    def __init__(
        self,
        source: str,
        tenancy: TenancyOptions,
        guard: GuardOptions,
        limits: LimitOptions,
        policies: Sequence[PolicyOptions],
        catalog_login: MysqlSource,
    ) -> None:
        super().__init__(MYSQL, source, policies)
        self._variables = [setting.lower().lstrip("@") for setting in tenancy.settings]
        self._extra_functions = [TableName(db, name.lower()) for db, name in guard.functions]
        self._plan_cost = limits.plan_cost
        self._catalog_login = catalog_login
        readings = "".join(f", hex(@{backticked(name)})" for name in self._variables)
        who = "@@sql_mode, database(), current_user(), current_role(), @nl2sql.strategy"
        self._who = f"SELECT {who}{readings} LIMIT 1"

    async def open(self, caller: Caller, expected: CheckedQuery | None = None) -> MysqlSession:
        (((mode, database, account, role, strategy, *values),),) = await caller.run(self._who)
        mode, database = mode or "", database or self._catalog_login.url.database
        policy = self.policies.of(caller)
        scope = Scope(
            source=self.source,
            database=database,
            login=caller.login,
            role=account if role in (None, "NONE") else f"{account} as {role}",
            search_path=(),
            settings={
                name: value or "" for name, value in zip(self._variables, values, strict=True)
            },
            policy=policy.digest if policy else "",
        )
        for other in _OTHER_SYNTAXES.intersection(mode.split(",")):
            raise NotSupported(
                f"SQL cannot be checked under sql_mode {other}", hint="SET sql_mode = DEFAULT"
            )
        return MysqlSession(
            cast(PreparingCaller, caller),
            scope,
            MYSQL,
            mysql_token_rules(mode),
            database,
            policy,
            self._extra_functions,
            strategy or "",
            self._catalog_login,
            self._plan_cost,
        )

    async def guard_statement(self, sql: str, caller: Caller) -> GuardedStatement:
        """Guards a query. The relay itself lets through what `is_command` admits."""
        session = await self.open(caller)
        tokens = list(Lexer(sql, session.token_rules).tokens())
        if session.policy and any(map(_counts_warnings, tokens)):
            raise tells_of_withheld_rows("@@warning_count")
        if not (tokens[1:] and tokens[0].key == "explain"):
            return GuardedStatement(
                await session.guard_statement(session.normalise(sql)), is_read=True
            )
        if session.policy:
            raise tells_of_withheld_rows("EXPLAIN")
        query = await session.guard_statement(session.normalise(sql[tokens[1].start :]))
        return GuardedStatement(f"EXPLAIN {query}", is_read=True)


def _counts_warnings(token: Token) -> bool:
    """On MariaDB the count includes the running query's warnings, which a row filter may cause."""
    return token.text.startswith("@@") and token.text.lower().endswith("warning_count")
