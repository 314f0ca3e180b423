"""PostgreSQL, as the engine sees it."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.postgres.quoting import literal
from nl2sql_catalog.postgres.source import PostgresSource
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Caller, Scope, Screened
from nl2sql_engine.dialect import Checked
from nl2sql_engine.options import GuardOptions, LimitOptions, PolicyOptions, TenancyOptions
from nl2sql_engine.policy import Relation, StandIn, bind_policies
from nl2sql_engine.postgres.catalog_reads import read_catalog
from nl2sql_engine.postgres.commands import screen_command
from nl2sql_engine.postgres.enforcer import Enforcer
from nl2sql_engine.postgres.relations import namesakes_query, read_relations, relations_query
from nl2sql_engine.postgres.session import PostgresSession, recheck
from nl2sql_engine.postgres.spelling import spell_name, spell_type
from nl2sql_engine.postgres.stand_ins import stand_in_sql
from nl2sql_engine.postgres.syntax import parse, tidy


class PostgresDialect:
    title = "PostgreSQL"
    sqlglot = "postgres"
    names_columns = False

    def __init__(
        self,
        source: str,
        tenancy: TenancyOptions,
        guard: GuardOptions,
        limits: LimitOptions,
        policies: Sequence[PolicyOptions] = (),
        witness: PostgresSource | None = None,
    ) -> None:
        self._witness = witness
        self.policies = bind_policies(policies, "postgres")
        self.source = source
        self._settings = [setting.lower() for setting in tenancy.settings]
        self._extra_functions = guard.functions
        self._plan_cost = limits.plan_cost
        read = ["nl2sql.strategy", *self._settings]
        readings = [f"pg_catalog.current_setting({literal(name)}, true)" for name in read]
        path = "pg_catalog.to_json(pg_catalog.current_schemas(false))"
        self._who = "SELECT " + ", ".join(["session_user", "current_user", path, *readings])

    async def open(self, caller: Caller, expected: Checked | None = None) -> PostgresSession:
        who, plans = None, {}
        if expected and expected.unrivalled and caller.login not in self.policies:
            with suppress(Nl2sqlError):  # The slow way will tell what has changed.
                who, *_, plans[expected.sql] = await caller.run(self._who, *recheck(expected.sql))
        ((login, role, path, strategy, *values),) = who or (await caller.run(self._who))[0]
        if caller.vouched_role:
            # The path and settings may be forged too, but the caller could as well SET them.
            login, role = caller.login, caller.vouched_role
        policy = self.policies.get(caller.login)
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
            self._witness,
            plans,
            strategy or "",
        )

    async def screen(self, sql: str, caller: Caller) -> Screened:
        sql = tidy(sql)
        if screened := screen_command(sql, has_policy=caller.login in self.policies):
            return screened  # Without a query of ours, so that ROLLBACK works after an error.
        return Screened(await (await self.open(caller)).screen(sql), is_read=True)

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        (found,) = await read_catalog(caller, namesakes_query(names))
        (rows,) = await read_catalog(caller, relations_query(name for _, name in found))
        return read_relations(rows)

    def stand_in_sql(self, stand_in: StandIn) -> str:
        return stand_in_sql(stand_in)

    def parses(self, sql: str) -> bool:
        try:
            return bool(parse(sql))
        except Nl2sqlError:
            return False

    def rename_columns(self, sql: str, names: Sequence[str]) -> str:
        return f"SELECT * FROM ({sql}) AS answer({', '.join(map(spell_name, names))})"

    def name(self, name: str) -> str:
        return spell_name(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def type(self, type: str) -> str:
        return spell_type(type)
