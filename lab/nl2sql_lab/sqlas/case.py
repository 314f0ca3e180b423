"""What SQLAS looks at: one answer beside one gold query."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from nl2sql_catalog.schema import Column, Table
from nl2sql_lab.scoring import Result
from nl2sql_lab.shape import Shape


@dataclass(frozen=True)
class Run:
    shape: Shape
    rows: Result = ()
    seconds: float = 0
    error: str = ""
    is_watched: bool = True
    """If not, its rows went to a client, and nothing is known of them."""


@dataclass(frozen=True)
class Case:
    question: str
    gold: Run
    given: Run
    schema: Mapping[str, Table]
    """By bare name in lower case."""
    response: str = ""

    @cached_property
    def tables(self) -> list[Table]:
        """Those that the answer reads."""
        return [self.schema[name] for name in sorted(self.given.shape.tables & self.schema.keys())]

    def columns_named(self, name: str) -> list[Column]:
        return [c for table in self.tables for c in table.columns if c.name.lower() == name.lower()]

    def are_joined(self, one: str, other: str) -> bool:
        """By a declared or an inferred key."""
        return any(
            key.parent.name.lower() == parent
            for child, parent in ((one, other), (other, one))
            if child in self.schema
            for key in self.schema[child].foreign_keys
        )
