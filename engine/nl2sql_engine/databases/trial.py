"""What a short run of some SQL showed. The model is told how it went, and never a value."""

import re
from dataclasses import dataclass

from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.dialect import TRIAL_ROWS

_IS_ZERO = re.compile(r"0(\.0+)?").fullmatch
# A server's own words can quote the value that it choked on.
_FAILURES = {
    "21": "a subquery gives more than one row",
    "22012": "it divides by zero",
    "22": "a stored value does not suit a cast or function",
}


@dataclass(frozen=True)
class Trial:
    """The outcome of a short run of some SQL."""

    rows: Rows | None = None
    """The first rows, or None if the run failed, was too slow, or was not made."""
    failure: str = ""

    @staticmethod
    def ended_by(sqlstate: str) -> "Trial":
        causes = (cause for code, cause in _FAILURES.items() if sqlstate.startswith(code))
        return Trial(failure=next(causes, ""))

    @property
    def is_blank(self) -> bool:
        """True for no rows, or for one of only zeros and nulls, as an aggregate of no rows is."""
        if self.rows is None or len(self.rows) > 1:
            return False
        return all(not cell or _IS_ZERO(cell) for row in self.rows for cell in row)

    @property
    def result(self) -> object:
        """A value that is equal for equal rows, in any order of rows or columns."""
        return self.rows and tuple(sorted(tuple(sorted(map(str, row))) for row in self.rows))

    def __str__(self) -> str:
        if self.rows is None:
            return f"it fails, as {self.failure}" if self.failure else "it is valid"
        if self.is_blank:
            kinds = {"zero" if cell else "NULL" for row in self.rows for cell in row}
            outcome = f"one row of {' and '.join(sorted(kinds))}" if kinds else "no rows"
            return f"it finds nothing: {outcome}"
        count = len(self.rows)
        rows = "1 row" if count == 1 else f"{count} rows"
        return f"it gives {rows} or more" if count == TRIAL_ROWS else f"it gives {rows}"
