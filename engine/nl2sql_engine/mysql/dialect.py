"""MySQL and MariaDB, as the engine sees them."""

from collections.abc import Sequence
from typing import cast

from nl2sql_catalog.errors import NotSupported
from nl2sql_catalog.mysql.source import MysqlSource
from nl2sql_catalog.quoting import backticked
from nl2sql_engine.caller import Caller, PreparingCaller, Scope, Screened
from nl2sql_engine.dialect import Checked
from nl2sql_engine.lexer import Lexer
from nl2sql_engine.mysql.flavour import MYSQL
from nl2sql_engine.mysql.grammar import mysql_grammar
from nl2sql_engine.mysql.session import MysqlSession
from nl2sql_engine.options import GuardOptions, LimitOptions, PolicyOptions, TenancyOptions
from nl2sql_engine.portable.dialect import PortableDialect
from nl2sql_engine.portable.flavour import word_set
from nl2sql_engine.refusals import tells_of_withheld_rows

# Each changes what SQL means, and so could turn a row filter into its opposite.
_OTHER_GRAMMARS = word_set(
    "ORACLE MSSQL HIGH_NOT_PRECEDENCE EMPTY_STRING_IS_NULL PAD_CHAR_TO_FULL_LENGTH"
)


class MysqlDialect(PortableDialect):
    title = "MySQL"

    def __init__(
        self,
        source: str,
        tenancy: TenancyOptions,
        guard: GuardOptions,
        limits: LimitOptions,
        policies: Sequence[PolicyOptions],
        witness: MysqlSource,
    ) -> None:
        super().__init__(MYSQL, source, policies)
        self._variables = [setting.lower().lstrip("@") for setting in tenancy.settings]
        self._extra_functions = guard.functions
        self._plan_cost = limits.plan_cost
        self._witness = witness
        readings = "".join(f", hex(@{backticked(name)})" for name in self._variables)
        who = "@@sql_mode, database(), current_user(), current_role(), @nl2sql.strategy"
        self._who = f"SELECT {who}{readings} LIMIT 1"

    async def open(self, caller: Caller, expected: Checked | None = None) -> MysqlSession:
        (((mode, database, account, role, strategy, *values),),) = await caller.run(self._who)
        mode, database = mode or "", database or self._witness.url.database
        policy = self.policies.get(caller.login)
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
        for other in _OTHER_GRAMMARS.intersection(mode.split(",")):
            raise NotSupported(
                f"SQL cannot be checked under sql_mode {other}", hint="SET sql_mode = DEFAULT"
            )
        return MysqlSession(
            cast(PreparingCaller, caller),
            scope,
            MYSQL,
            mysql_grammar(mode),
            database,
            policy,
            self._extra_functions,
            strategy or "",
            self._witness,
            self._plan_cost,
        )

    async def screen(self, sql: str, caller: Caller) -> Screened:
        """Only queries: the relay itself lets through what `is_command` admits."""
        session = await self.open(caller)
        tokens = list(Lexer(sql, session.grammar).tokens())
        if not (tokens[1:] and tokens[0].key == "explain"):
            return Screened(await session.screen(session.tidy(sql)), is_read=True)
        if session.policy:
            raise tells_of_withheld_rows("EXPLAIN")
        query = await session.screen(session.tidy(sql[tokens[1].start :]))
        return Screened(f"EXPLAIN {query}", is_read=True)
