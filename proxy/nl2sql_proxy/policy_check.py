"""Checks the policies against a live database, for `nl2sql doctor`."""

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_catalog.schema import Table
from nl2sql_engine.policy import Policy, Relation, matches
from nl2sql_engine.postgres.stand_ins import StandIn
from nl2sql_proxy.assembly import dialect_for, source_for
from nl2sql_proxy.postgres.direct_caller import DirectCaller, direct_caller
from nl2sql_proxy.setting_values import unknown_name
from nl2sql_proxy.settings import Settings


async def check_policies(url: PostgresUrl, settings: Settings) -> str:
    async with source_for(url, settings).open(url.database) as reader:
        tables = await reader.tables()
    async with direct_caller(url, settings.limits) as caller:
        for login, policy in dialect_for(settings).policies.items():
            for pattern in sorted(policy.named_tables):
                named = [table for table in tables if matches(pattern, table.name)]
                if not named:
                    raise unknown_name(
                        f"there is no table {pattern}", pattern, [t.name.name for t in tables]
                    )
                for table in named:
                    await _try_rules(caller, login, policy, table)
    return f"they fit the tables of {url.database}"


async def _try_rules(caller: DirectCaller, login: str, policy: Policy, table: Table) -> None:
    names = [column.name for column in table.columns]
    if missing := policy.missing_columns(Relation(table.name, dict.fromkeys(names, True))):
        raise unknown_name(f"{table.name} has no column {min(missing)}", min(missing), names)
    rules = StandIn(table.name, names, policy.masks(table.name), policy.row_filter(table.name))
    try:
        await caller.columns(rules.sql())  # Only parsed, so it needs no SELECT privilege.
    except QueryError as error:
        raise QueryError(
            f"the rules for {login} on {table.name} fail: {error.message}",
            hint="Correct the row filter or mask.",
        ) from error
