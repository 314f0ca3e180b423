"""The answer to a question, and how it is shown."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

ROWS_SHOWN = 50


@dataclass(frozen=True, kw_only=True)
class Answer:
    """The rows that answer a question, with the SQL behind them."""

    question: str
    """The question in full. That of a follow-up holds the questions before it."""
    values: tuple[object, ...]
    """Those for the names in the question's braces, as texts."""
    sql: str
    columns: list[str]
    rows: list[tuple[Any, ...]]
    warnings: list[str]
    """The reasons to doubt the rows."""
    notices: list[str]
    """All that an SQL client would be told, such as how the question was read."""
    meaning: str
    """What the SQL does, in plain words."""
    confidence: float | None
    """From 0 to 1, or None for SQL that a person wrote."""
    verified: bool

    def to_pandas(self) -> pandas.DataFrame:
        """Returns the rows as a data frame. As in `read_sql`, decimals become floats."""
        import pandas

        return pandas.DataFrame.from_records(self.rows, columns=self.columns, coerce_float=True)

    def __repr__(self) -> str:
        lines = [self.columns, *self._cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = [" | ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        table.insert(1, "-+-".join("-" * width for width in widths))
        return "\n".join([*self.notices, *table, f"({self._count})"])

    def _repr_html_(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

        notices = "".join(f"<p>{escape(notice)}</p>" for notice in self.notices)
        body = "".join(row("td", cells) for cells in self._cells)
        return (
            f"{notices}<table><thead>{row('th', self.columns)}</thead><tbody>{body}</tbody></table>"
            f"<details><summary>{self._count}</summary><pre>{escape(self.sql)}</pre></details>"
        )

    @property
    def _cells(self) -> list[list[str]]:
        return [["" if v is None else str(v) for v in row] for row in self.rows[:ROWS_SHOWN]]

    @property
    def _count(self) -> str:
        count = f"{len(self.rows):,} row{'' if len(self.rows) == 1 else 's'}"
        return f"the first {ROWS_SHOWN} of {count}" if len(self.rows) > ROWS_SHOWN else count
