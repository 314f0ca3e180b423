"""SQL that has passed the guard and the planner, and what is known in its favour."""

from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.databases.dialect import CheckedQuery
from nl2sql_engine.doubts.doubt import Doubt
from nl2sql_engine.generation import confidence
from nl2sql_engine.memory.pins import Basis
from nl2sql_engine.templates.checking import Template

# Syntax and names, bad values, unsupported features, grouping, limits. Not locks or timeouts.
_MISTAKES = ("42", "22", "0A", "21", "3F", "54")


@dataclass(frozen=True)
class Draft:
    """SQL that has passed the guard and the planner, with how likely it is to be right."""

    sql: str
    """The SQL as the model is shown it: fixed, but without the guard's additions."""
    checked: CheckedQuery
    width: int
    confidence: float
    reading: str = ""
    """The sense in which the model took an ambiguous question."""
    doubts: tuple[Doubt, ...] = ()
    """The doubts that its answer warns of."""
    default_filters: tuple[str, ...] = ()
    """A label for each default filter that `checked` has and `sql` lacks."""
    is_settled: bool = False
    """True once the model has had its say on the doubts."""
    other_readings: str = ""
    template: Template | None = None
    """If the question has slots, the template of which `checked` is a sample."""
    basis: Basis | None = None
    """If the model picked a verified template, which one and with what values."""

    def weighed(self, factor: float) -> "Draft":
        return replace(self, confidence=confidence.weighed(self.confidence, factor))


class RejectedSql(Exception):
    """A reply whose SQL failed a check, in a way that the model could put right."""

    def __init__(self, written: str, error: Nl2sqlError) -> None:
        self.written, self.error = written, error


def is_mistake(error: Nl2sqlError) -> bool:
    return error.sqlstate.startswith(_MISTAKES)
