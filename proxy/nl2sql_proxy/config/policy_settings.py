"""Reads the `[[policy]]` tables of the settings file. A doubtful policy is refused."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.options import Attributes, PolicyOptions, bare_name
from nl2sql_proxy.config.validation import unknown_name, validate

_NAME_LOGINS = 'Write users = ["alice", "bob"], or roles = ["analysts"].'
_WRITE_ATTRIBUTES = (
    'Under [policy.attributes.alice], write region = "EU", level = 3 or teams = ["a", "b"].'
)


def read_policies(entries: object, file: str) -> tuple[PolicyOptions, ...]:
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise BadInput(f"{file}: policy is not a list of tables", hint="Write [[policy]].")
    policies = tuple(_policy(e, f"{file}: [[policy]] {n}") for n, e in enumerate(entries, 1))
    named = [name for policy in policies for name in {*policy.users, *policy.roles}]
    if twice := next((name for name in named if named.count(name) > 1), None):
        raise BadInput(f"{file}: {twice} has two policies", hint="Merge them into one.")
    return policies


def check_expressions(policies: Sequence[PolicyOptions], dialect: str) -> None:
    if dialect == "sqlite" and any(policy.roles for policy in policies):
        raise BadInput("[[policy]]: an SQLite file has no roles", hint="List its users.")
    if policies:
        from nl2sql_engine.databases.policy import bind_policies  # sqlglot is slow to import.

        list(bind_policies(policies, dialect))


def withholds_values(policy: PolicyOptions | None) -> bool:
    """True if the database's errors may not quote a stored value to this policy's logins."""
    if policy is None:
        return False
    from nl2sql_engine.databases.policy_errors import may_quote_values  # It needs sqlglot too.

    return may_quote_values(policy)


def _policy(entry: dict[str, Any], where: str) -> PolicyOptions:
    attributes = entry.get("attributes", {})
    rules = {key: _flattened(value) for key, value in entry.items() if key != "attributes"}
    policy = validate(PolicyOptions, rules, where=f"{where}: ")
    named = [*policy.users, *policy.roles]
    if not named or any("*" in name for name in named):
        raise BadInput(f"{where} must name its logins", hint=_NAME_LOGINS)
    policy = replace(policy, attributes=_attributes(attributes, policy, where))
    if bare := next((name for name in (*policy.hide, *policy.mask) if "." not in name), None):
        raise BadInput(f"{where}: the column {bare} has no table", hint='Write "table.column".')
    listed = {bare_name(table) for table in policy.tables or ()}
    for table in sorted(policy.protected_tables):
        if policy.tables is not None and bare_name(table) not in listed:
            raise unknown_name(f"{where}: {table} has a rule but is not in tables", table, listed)
    return policy


def _flattened(value: Any) -> Any:
    """Joins nested keys, since TOML reads an unquoted `customers.email = ...` as two tables."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        parts = _flattened(inner) if isinstance(inner, dict) else None
        flat |= {f"{key}.{name}": item for name, item in parts.items()} if parts else {key: inner}
    return flat


def _attributes(value: object, policy: PolicyOptions, where: str) -> Attributes:
    users = policy.users
    try:
        attributes: Attributes = TypeAdapter(Attributes).validate_python(value)
    except ValidationError as error:
        match error.errors()[0]["loc"]:
            case (user, name, *_):
                message = f"{where}: {user}'s attribute {name} is unusable"
            case _:
                message = f"{where}: attributes must go by user"
        raise BadInput(message, hint=_WRITE_ATTRIBUTES) from None
    for login, own in attributes.items():
        if login not in users and not policy.roles:
            raise unknown_name(f"{where}: {login} has attributes but is not in users", login, users)
        if "user" in own:  # In an expression, :user always means the login.
            message = f"{where}: {login}'s attribute user is unusable"
            raise BadInput(message, hint=_WRITE_ATTRIBUTES)
    return attributes
