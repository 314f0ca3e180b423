"""SQL that has passed the guard and the planner, and what is known in its favour."""

from dataclasses import dataclass, replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine import confidence
from nl2sql_engine.dialect import Checked

# Syntax and names, bad values, unsupported features, grouping, limits. Not locks or timeouts.
_MISTAKES = ("42", "22", "0A", "21", "3F", "54")


@dataclass(frozen=True)
class Draft:
    sql: str
    """As the model is shown it: repaired, but without the guard's additions."""
    checked: Checked
    width: int
    confidence: float
    reading: str = ""
    """The sense in which the model took an ambiguous question."""

    def weighed(self, factor: float) -> "Draft":
        return replace(self, confidence=confidence.weighed(self.confidence, factor))


class Rejected(Exception):
    """A reply that the model could do better."""

    def __init__(self, written: str, error: Nl2sqlError) -> None:
        self.written, self.error = written, error


def is_mistake(error: Nl2sqlError) -> bool:
    return error.sqlstate.startswith(_MISTAKES)
