"""PostgreSQL, as the engine sees it."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.databases.postgres.source import PostgresSource
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import WHO_AND_WHERE, Caller, GuardedStatement, Rows, Scope
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.databases.policy import Policies, PolicySubquery, Relation
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.databases.postgres.commands import guard_command
from nl2sql_engine.databases.postgres.enforcer import Enforcer
from nl2sql_engine.databases.postgres.names import CATALOGS
from nl2sql_engine.databases.postgres.policy_subqueries import subquery_sql
from nl2sql_engine.databases.postgres.relations import (
    namesakes_query,
    read_relations,
    relations_query,
)
from nl2sql_engine.databases.postgres.schema_changes import (
    has_fixed_snapshot,
    require_current_catalog,
)
from nl2sql_engine.databases.postgres.session import PostgresSession, is_all_built_in, recheck
from nl2sql_engine.databases.postgres.spelling import spell_name, spell_type
from nl2sql_engine.databases.postgres.syntax import normalise, parse
from nl2sql_engine.options import GuardOptions, LimitOptions, PolicyOptions, TenancyOptions


class PostgresDialect:
    """The `Dialect` of PostgreSQL."""

    title = "PostgreSQL"
    sqlglot = "postgres"
    catalogs = CATALOGS
    names_columns = False

    def __init__(
        self,
        source: str,
        tenancy: TenancyOptions,
        guard: GuardOptions,
        limits: LimitOptions,
        policies: Sequence[PolicyOptions] = (),
        catalog_login: PostgresSource | None = None,
    ) -> None:
        self._catalog_login = catalog_login
        self.policies = Policies(policies, "postgres")
        self.source = source
        self._settings = [setting.lower() for setting in tenancy.settings]
        self._extra_functions = guard.functions
        self._plan_cost = limits.plan_cost
        read = ["nl2sql.strategy", *self._settings]
        readings = [f"pg_catalog.current_setting({literal(name)}, true)" for name in read]
        self._who = ", ".join([WHO_AND_WHERE, *readings])

    async def open(self, caller: Caller, expected: CheckedQuery | None = None) -> PostgresSession:
        who, plans, policy = None, {}, self.policies.of(caller)
        if expected and expected.has_no_overloads and not policy:
            with suppress(Nl2sqlError):  # The slow way will tell what has changed.
                who, *_, plans[expected.sql] = await caller.run(self._who, *recheck(expected.sql))
        (row,) = who or (await caller.run(self._who))[0]
        return self._session(caller, row, plans)

    def _session(
        self, caller: Caller, who: Sequence[Any], plans: Mapping[str, Rows]
    ) -> PostgresSession:
        (login, role, path, strategy, *values), policy = who, self.policies.of(caller)
        if caller.verified_role:
            # The path and settings may be forged too, but the caller could as well SET them.
            login, role = caller.login, caller.verified_role
        scope = Scope(
            source=self.source,
            database=caller.database,
            login=login,
            role=role,
            search_path=tuple(s for s in json.loads(path) if not s.startswith("pg_")),
            # A setting is null until it is first set, and empty after a reset.
            settings={s: value or "" for s, value in zip(self._settings, values, strict=True)},
            policy=policy.digest if policy else "",
        )
        enforcer = Enforcer(policy, caller, scope.search_path) if policy else None
        return PostgresSession(
            caller,
            scope,
            self._extra_functions,
            self._plan_cost,
            enforcer,
            self._catalog_login,
            plans,
            strategy or "",
        )

    async def guard_statement(self, sql: str, caller: Caller) -> GuardedStatement:
        sql, policy = normalise(sql), self.policies.of(caller)
        if guarded := guard_command(sql, has_policy=bool(policy)):
            return guarded  # Without a query of ours, so that ROLLBACK works after an error.
        may_be_outdated = await has_fixed_snapshot(caller, locking=sql)
        # If all is built in, it does not matter who asks, or on what path.
        if policy or not await is_all_built_in(sql, caller):
            # A verdict rests on all that is asked for it, so the tenant and strategy are left out.
            ((who,),) = await caller.run(WHO_AND_WHERE)
            session = self._session(caller, [*who, "", *[""] * len(self._settings)], {})
            sql = await session.guard_statement(sql)
        if may_be_outdated:
            await require_current_catalog(sql, caller, policy, self._catalog_login)
        return GuardedStatement(sql, is_read=True)

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        (found,) = await read_catalog(caller, namesakes_query(names))
        (rows,) = await read_catalog(caller, relations_query(name for _, name in found))
        return read_relations(rows)

    def subquery_sql(self, subquery: PolicySubquery) -> str:
        return subquery_sql(subquery)

    def parses(self, sql: str) -> bool:
        try:
            return bool(parse(sql))
        except Nl2sqlError:
            return False

    def rename_columns(self, sql: str, names: Sequence[str], cells: str) -> str:
        return f"SELECT {cells} FROM ({sql}) AS answer({', '.join(map(spell_name, names))})"

    def name(self, name: str) -> str:
        return spell_name(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def type(self, type: str) -> str:
        return spell_type(type)
