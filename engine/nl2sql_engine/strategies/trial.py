"""What a short run of some SQL showed. The model is told how it went, and never a value."""

from dataclasses import dataclass

from nl2sql_engine.caller import Rows
from nl2sql_engine.dialect import TRIAL_ROWS

# A server's own words can quote the value that it choked on.
_FAILURES = {
    "21": "a subquery gives more than one row",
    "22012": "it divides by zero",
    "22": "a stored value does not suit a cast or function",
}


@dataclass(frozen=True)
class Trial:
    rows: Rows | None = None
    """None if it failed, was too slow, or could not be tried."""
    failure: str = ""

    @staticmethod
    def ended_by(sqlstate: str) -> "Trial":
        causes = (cause for code, cause in _FAILURES.items() if sqlstate.startswith(code))
        return Trial(failure=next(causes, ""))

    @property
    def is_blank(self) -> bool:
        """No rows, or one of nothing but zeros and nulls, as an aggregate of no rows is."""
        if self.rows is None or len(self.rows) > 1:
            return False
        return all(cell in (None, "", "0") for row in self.rows for cell in row)

    @property
    def result(self) -> object:
        """Equal for equal rows, in any order of rows or columns."""
        return self.rows and tuple(sorted(tuple(sorted(map(str, row))) for row in self.rows))

    def __str__(self) -> str:
        if self.rows is None:
            return f"it fails, as {self.failure}" if self.failure else "it is valid"
        if self.is_blank:
            return "it finds nothing"
        count = len(self.rows)
        return f"it gives {count} row{'s' * (count > 1)}{' or more' * (count == TRIAL_ROWS)}"
