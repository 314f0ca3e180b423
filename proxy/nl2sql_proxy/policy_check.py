"""Checks the policies against a live database."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.postgres.url import PostgresUrl
from nl2sql_catalog.schema import TableName
from nl2sql_engine.policy import Policy, Relation, bind_policies, matches
from nl2sql_engine.postgres.catalog_reads import read_catalog
from nl2sql_engine.postgres.relations import namesakes_query, read_relations, relations_query
from nl2sql_engine.postgres.stand_ins import StandIn
from nl2sql_proxy.postgres.direct_caller import DirectCaller, direct_caller
from nl2sql_proxy.settings import Settings


@dataclass(frozen=True)
class Finding:
    text: str
    is_fault: bool = True


async def check_policies(url: PostgresUrl, settings: Settings) -> list[Finding]:
    findings = []
    async with direct_caller(url, settings.limits) as caller:
        (rows,) = await read_catalog(caller, "SELECT rolname FROM pg_roles WHERE rolcanlogin")
        logins = [name for (name,) in rows]
        for login, policy in bind_policies(settings.policy, "postgres").items():
            if login not in logins:
                close = get_close_matches(login.lower(), logins, n=1)
                advice = f"did you mean {close[0]}?" if close else "list each member of a group"
                findings.append(Finding(f"{login} is not a login, so it protects nobody; {advice}"))
            findings += [finding async for finding in _check(caller, policy)]
    return list(dict.fromkeys(findings))


async def _check(caller: DirectCaller, policy: Policy) -> AsyncIterator[Finding]:
    (names,) = await read_catalog(caller, namesakes_query(policy.named_tables))
    (rows,) = await read_catalog(caller, relations_query(name for _, name in names))
    relations: Mapping[TableName, Relation] = read_relations(rows)
    for pattern in sorted(policy.named_tables):
        named = [relation for table, relation in relations.items() if matches(pattern, table)]
        if not named:
            yield Finding(f"there is no table {pattern}")
        for relation in named:
            for column in sorted(policy.missing_columns(relation)):
                yield Finding(f"{relation.name} has no column {column}")
            if mistake := await _mistake_in_rules(caller, policy, relation):
                yield Finding(f"a row filter or mask of {relation.name} fails: {mistake}")
            shown = [str(table) for table in relation.reaches if policy.protects(table)]
            if shown and not policy.protects(relation.name):
                text = f"{relation.name} has no rule of its own, and shows {min(shown)} unfiltered"
                yield Finding(text, is_fault=False)


async def _mistake_in_rules(caller: DirectCaller, policy: Policy, relation: Relation) -> str | None:
    table = relation.name
    rules = StandIn(table, list(relation.columns), policy.masks(table), policy.row_filter(table))
    try:
        await caller.columns(rules.sql())  # Only parsed, so it needs no SELECT privilege.
    except QueryError as error:
        return error.message
    return None
