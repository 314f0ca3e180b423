"""Says for whom a pin is really in force, since another for the same question may go before it."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from nl2sql_engine.memory.pins import EVERYONE

PinRecord = dict[str, Any]
Members = Callable[[str], Awaitable[list[str] | None]]
"""Gives the logins that have a role, or None if they cannot be told."""

MOST_NAMED = 5


async def standing(
    pin: PinRecord, rivals: Sequence[PinRecord], members: Members
) -> tuple[bool, str]:
    """Returns whether anyone gets the pin, and who. `rivals` are its question's other pins."""
    if pin["retired_at"]:
        return False, f"Out of use: {pin['retired_because']}"
    ahead = [rival for rival in rivals if _goes_before(rival, pin)]
    if pin["published_to"]:
        exceptions = [
            f"{_whom(rival)} (pin {rival['id']})"
            for rival in ahead
            if rival["published_to"] or await _reaches(pin, rival, members) is not False
        ]
        more = f" and {len(exceptions) - MOST_NAMED} more" if exceptions[MOST_NAMED:] else ""
        but = f", except {', '.join(exceptions[:MOST_NAMED])}{more}" if exceptions else ""
        return True, f"In force for {_whom(pin)}{but}"
    unless = ""
    for rival in ahead:
        reaches = await _reaches(rival, pin, members) if rival["published_to"] else False
        if reaches:
            return False, f"Not in force: {_whom(pin)} gets pin {rival['id']}, for {_whom(rival)}"
        if reaches is None:
            unless = f", unless it has the role {rival['published_to']} (pin {rival['id']})"
    return True, f"In force for {_whom(pin)}{unless}"


def _goes_before(one: PinRecord, other: PinRecord) -> bool:
    """Follows `recall.choose`, for a caller that could get both."""
    if not _is_verified(one) or not _is_verified(other):
        return _is_verified(one)
    roles = [pin["published_to"] for pin in (one, other)]
    if EVERYONE in roles and all(roles):
        return bool(roles[1] == EVERYONE)
    return bool(one["id"] > other["id"])


async def _reaches(published: PinRecord, own: PinRecord, members: Members) -> bool | None:
    role, names = published["published_to"], {own["scope"].get(key) for key in ("login", "role")}
    if role == EVERYONE or role in names:
        return True
    logins = await members(role)
    return None if logins is None else not names.isdisjoint(logins)


def _is_verified(pin: PinRecord) -> bool:
    return pin["origin"] not in ("model", "paraphrase")


def _whom(pin: PinRecord) -> str:
    if role := pin["published_to"]:
        return "everyone" if role == EVERYONE else f"members of {role}"
    scope = pin["scope"]
    login, role = scope.get("login", ""), scope.get("role", "")
    as_role = f" as {role}" if role and role.partition("@")[0] != login else ""
    settings = "".join(f", {name} = {value}" for name, value in scope.get("settings", {}).items())
    return f"{login}{as_role}{settings}"
