"""Reads the `[[policy]]` tables of the settings file. A doubtful policy is refused."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, get_type_hints

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.options import PolicyOptions, bare_name
from nl2sql_proxy.setting_values import checked, unknown_name

_KEYS = get_type_hints(PolicyOptions)


def read_policies(entries: object, file: str) -> tuple[PolicyOptions, ...]:
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        raise BadInput(f"{file}: policy is not a list of tables", hint="Write [[policy]].")
    policies = tuple(_policy(e, f"{file}: [[policy]] {n}") for n, e in enumerate(entries, 1))
    users = [user for policy in policies for user in policy.users]
    if twice := next((user for user in users if users.count(user) > 1), None):
        raise BadInput(f"{file}: {twice} has two policies", hint="Merge them into one.")
    return policies


def check_expressions(policies: Sequence[PolicyOptions], dialect: str) -> None:
    if policies:
        from nl2sql_engine.policy import bind_policies  # sqlglot is slow to import.

        bind_policies(policies, dialect)


def _policy(entry: dict[str, Any], where: str) -> PolicyOptions:
    given: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in _KEYS:
            raise unknown_name(f"{where}: {key} is not a setting", key, _KEYS)
        if key == "attributes":
            given[key] = _attributes(value, entry.get("users"), where)
        else:
            given[key] = checked(_flattened(value), _KEYS[key], f"{where}: {key}")
    if not given.get("users") or any("*" in user for user in given["users"]):
        raise BadInput(f"{where} must name its logins", hint='Write users = ["alice", "bob"].')
    policy = PolicyOptions(**given)
    if bare := next((name for name in (*policy.hide, *policy.mask) if "." not in name), None):
        raise BadInput(f"{where}: the column {bare} has no table", hint='Write "table.column".')
    listed = {bare_name(table) for table in policy.tables or ()}
    for table in sorted(policy.protected_tables):
        if policy.tables is not None and bare_name(table) not in listed:
            raise unknown_name(f"{where}: {table} has a rule but is not in tables", table, listed)
    return policy


def _flattened(value: Any) -> Any:
    """TOML reads an unquoted `customers.email = ...` as a table within a table."""
    if not isinstance(value, dict):
        return value
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        parts = _flattened(inner) if isinstance(inner, dict) else None
        flat |= {f"{key}.{name}": item for name, item in parts.items()} if parts else {key: inner}
    return flat


def _attributes(value: Any, users: Any, where: str) -> Mapping[str, Mapping[str, object]]:
    remedy = (
        'Under [policy.attributes.alice], write region = "EU", level = 3 or teams = ["a", "b"].'
    )
    if not (isinstance(value, dict) and all(isinstance(own, dict) for own in value.values())):
        raise BadInput(f"{where}: attributes must go by user", hint=remedy)
    for user, own in value.items():
        if isinstance(users, list) and user not in users:
            raise unknown_name(f"{where}: {user} has attributes but is not in users", user, users)
        for name, attribute in own.items():
            items = attribute if isinstance(attribute, list) else [attribute]
            if name == "user" or not all(isinstance(i, str | int | float | date) for i in items):
                raise BadInput(f"{where}: {user}'s attribute {name} is unusable", hint=remedy)
    return value
