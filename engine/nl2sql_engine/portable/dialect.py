"""What the dialects of MySQL and SQLite do alike."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TypeVar

from nl2sql_catalog.errors import Nl2sqlError, NotReadOnly
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.dialect import Checked
from nl2sql_engine.options import PolicyOptions
from nl2sql_engine.policy import Relation, StandIn, bind_policies
from nl2sql_engine.portable.enforcer import stand_in_sql
from nl2sql_engine.portable.flavour import Flavour, spell_name
from nl2sql_engine.portable.guard import inspect
from nl2sql_engine.portable.scan import tidy
from nl2sql_engine.portable.session import PortableSession

T = TypeVar("T")


class PortableDialect(ABC):
    names_columns = True

    def __init__(self, flavour: Flavour, source: str, policies: Sequence[PolicyOptions]) -> None:
        self.flavour = flavour
        self.sqlglot = flavour.sqlglot
        self.source = source
        self.policies = bind_policies(policies, flavour.sqlglot)

    @abstractmethod
    async def open(self, caller: Caller, expected: Checked | None = None) -> PortableSession: ...

    async def relations(
        self, caller: Caller, names: Collection[str]
    ) -> Mapping[TableName, Relation]:
        return (await (await self.open(caller)).facts(names)).relations

    def stand_in_sql(self, stand_in: StandIn) -> str:
        return stand_in_sql(stand_in, self.flavour)

    def parses(self, sql: str) -> bool:
        try:
            inspect(tidy(sql, self.flavour.grammar, self.flavour.literal), self.flavour)
        except NotReadOnly:
            return re.match(r"\s*[A-Z]{2}", sql) is not None  # Prose has "into" and "update" too.
        except Nl2sqlError:
            return False
        return True

    def rename_columns(self, sql: str, names: Sequence[str]) -> str:
        return self.flavour.as_table(sql, [spell_name(name) for name in names])

    def name(self, name: str) -> str:
        return spell_name(name)

    def literal(self, text: str) -> str:
        return self.flavour.literal(text)

    def type(self, type: str) -> str:
        return re.sub(r"\s*\([\d, ]+\)", "", type).lower()


def reach(roots: Iterable[T], step: Callable[[T], Collection[T]]) -> set[T]:
    """The roots, and all that can be reached from them."""
    found, waiting = set(), list(roots)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += step(item)
    return found
