"""Checks the policies against a live database."""

from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, QueryError
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.databases.policy import Policy, PolicySubquery, bind_policies, matches
from nl2sql_engine.options import possible_names
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, DirectCaller
from nl2sql_proxy.databases.memberships import read_memberships


@dataclass(frozen=True)
class Finding:
    """A mistake in a policy, or a remark about one."""

    text: str
    is_fault: bool = True


async def check_policies(database: Database, settings: Settings) -> list[Finding]:
    findings, dialect = [], database.dialect(settings)
    async with database.caller(replace(settings, policy=())) as caller:
        memberships = await read_memberships(database, caller, settings)
        findings += [Finding(f"there is no role {role}") for role in memberships.missing]
        logins = await database.logins(caller, settings)
        members = {login: memberships.roles_of([login]) for login in logins or ()}
        findings += _check_members(members, settings, database.dialect_name)
        if logins is None:
            findings.append(
                Finding(
                    "check the logins' names by eye: the URL's login may not list them",
                    is_fault=False,
                )
            )
        for login, policy in bind_policies(settings.policy, database.dialect_name):
            if logins is not None and login not in [*logins, *policy.options.roles]:
                close = get_close_matches(login.lower(), logins, n=1)
                advice = f"did you mean {close[0]}?" if close else "for a group, write roles"
                findings.append(Finding(f"{login} is not a login, so it protects nobody; {advice}"))
            findings += [finding async for finding in _check(caller, dialect, policy)]
    return list(dict.fromkeys(findings))


def _check_members(
    members: Mapping[str, frozenset[str]], settings: Settings, dialect: str
) -> Iterator[Finding]:
    for login, roles in sorted(members.items()):
        try:
            options = Identity((login,), roles).policy(settings.policy)
            # MySQL lists a role as an account, though none logs in by it.
            if options and login not in options.roles:
                Policy(options, login, dialect)
        except Nl2sqlError as error:
            yield Finding(f"{error.message.removeprefix('[[policy]]: ')}, so it is refused")


async def _check(caller: DirectCaller, dialect: Dialect, policy: Policy) -> AsyncIterator[Finding]:
    relations = await dialect.relations(caller, possible_names(policy.named_tables))
    for pattern in sorted(policy.named_tables):
        named = [relation for table, relation in relations.items() if matches(pattern, table)]
        if not named:
            yield Finding(f"there is no table {pattern}")
        for relation in named:
            table = relation.name
            for column in sorted(policy.missing_columns(relation)):
                yield Finding(f"{table} has no column {column}")
            rules = PolicySubquery(
                table, [*relation.columns], policy.masks(table), policy.row_filter(table)
            )
            try:
                await caller.columns(dialect.subquery_sql(rules))
            except QueryError as error:
                yield Finding(f"a row filter or mask of {table} fails: {error.message}")
            except NotPermitted:
                yield Finding(
                    f"the URL's login may not read {table}: try its rules as a user",
                    is_fault=False,
                )
            shown = [str(other) for other in relation.reaches if policy.protects(other)]
            if shown and not policy.protects(table):
                text = f"{table} has no rule of its own, and shows {min(shown)} unfiltered"
                yield Finding(text, is_fault=False)
