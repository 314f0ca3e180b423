"""Decides which `[[policy]]` applies to whoever has logged in."""

from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.options import PolicyOptions


@dataclass(frozen=True)
class Identity:
    """Who has logged in, as the database server tells it."""

    names: tuple[str, ...]
    """The server's name for the login first. A pooler or a mapping may have changed the others."""
    roles: frozenset[str] = frozenset()
    """Those of its roles that a policy names."""

    def policy(self, policies: Sequence[PolicyOptions]) -> PolicyOptions | None:
        found = [
            policy
            for policy in policies
            if not (
                set(policy.users).isdisjoint(self.names) and self.roles.isdisjoint(policy.roles)
            )
        ]
        if len(found) > 1:
            raise NotPermitted(
                f"more than one [[policy]] applies to {self.names[0]}",
                hint="An admin must leave it with one, by changing its roles or the settings.",
            )
        return found[0] if found else None

    def login(self, policies: Sequence[PolicyOptions]) -> str:
        """Returns the name that a policy lists, or else the server's."""
        listed = (name for name in self.names if any(name in p.users for p in policies))
        return next(listed, self.names[0])
