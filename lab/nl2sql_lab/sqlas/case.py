"""What SQLAS looks at: one answer beside one gold query."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from nl2sql_catalog.schema import Column, Table
from nl2sql_lab.query_shape import QueryShape
from nl2sql_lab.result_match import Result


@dataclass(frozen=True)
class Run:
    """One query, with the rows or the error that running it gave."""

    shape: QueryShape
    rows: Result = ()
    seconds: float = 0
    error: str = ""
    is_watched: bool = True
    """False if its rows went to a client, so that nothing is known of them."""


@dataclass(frozen=True)
class Case:
    """One answer beside one gold query, which is all that the SQLAS metrics look at."""

    question: str
    gold: Run
    given: Run
    schema: Mapping[str, Table]
    """The tables by their bare name in lower case."""
    response: str = ""

    @cached_property
    def tables(self) -> list[Table]:
        """The tables that the answer reads."""
        return [self.schema[name] for name in sorted(self.given.shape.tables & self.schema.keys())]

    def columns_named(self, name: str) -> list[Column]:
        return [c for table in self.tables for c in table.columns if c.name.lower() == name.lower()]

    def are_joined(self, one: str, other: str) -> bool:
        """True if a declared or an inferred key links the two tables."""
        return any(
            key.parent.name.lower() == parent
            for child, parent in ((one, other), (other, one))
            if child in self.schema
            for key in self.schema[child].foreign_keys
        )
