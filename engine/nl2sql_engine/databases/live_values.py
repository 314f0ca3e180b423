"""Reads some values of one column as the caller, and keeps back any that look personal."""

import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from nl2sql_catalog.profiling.parts import DOCUMENT_CHARACTERS, parts_of
from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.profiling.profile import (
    CELL_CHARACTERS,
    LONGEST_VALUE,
    MOST_NUMBER_CODES,
    holds_json,
)
from nl2sql_catalog.schema import ANY_KEY, Column, Part, Table
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.dialect import TRIAL_ROWS

ROWS_SEARCHED = 200_000
MOST_WORDS = 4


@dataclass(frozen=True)
class LiveValues:
    """A reader of stored values, under the same rules as a trial."""

    probe: Callable[[str, int], Awaitable[Rows | None]]
    """Runs a query, and cuts its cells to a length. It returns None if that is not allowed."""
    dialect: str

    async def column(self, table: Table, column: Column, words: str = "") -> Column | None:
        """Returns the column with its commonest values or its parts, as the rows are now.

        With `words`, only cells that hold one of them count. It returns None if it cannot look.
        """
        if column.personal:
            return column.without_sample()
        if not column.nesting:
            cells = await self._cells(table, column, words, CELL_CHARACTERS)
            if cells is None:
                return None
            if not (column.is_text and holds_json(cells)):
                return _with_values(column, cells)
            column = replace(column, nesting="json")
        # Among the few documents that match, keys that are data could pass for names of fields.
        documents = await self._cells(table, column, "", DOCUMENT_CHARACTERS)
        if documents is None:
            return None
        indexed = column.parts
        parts = _cleared(parts_of(table.name.name, column, documents), indexed)
        if words and (matching := await self._cells(table, column, words, DOCUMENT_CHARACTERS)):
            found = _cleared(parts_of(table.name.name, column, matching), (*indexed, *parts))
            parts = (*_with_words(found, _words(words)), *parts)
        return replace(column.without_sample(), parts=parts)

    async def _cells(
        self, table: Table, column: Column, words: str, characters: int
    ) -> list[str] | None:
        cell: exp.Expr = exp.column(column.name)
        if column.nesting and not column.is_text and self.dialect == "postgres":
            cell = exp.Anonymous(this="to_jsonb", expressions=[cell])
        source = exp.table_(table.name.name, table.name.schema)
        head = exp.select(exp.cast(cell, "text").as_("cell")).from_(source).limit(ROWS_SEARCHED)
        text = exp.column("cell")
        tests = [
            exp.StrPosition(this=exp.Lower(this=text.copy()), substr=exp.Literal.string(word)) > 0
            for word in _words(words)
        ]
        query = exp.select(text.copy()).from_(head.subquery("head")).limit(TRIAL_ROWS)
        query = query.where(exp.or_(*tests) if tests else text.copy().is_(exp.null()).not_())
        if not column.nesting:
            query = query.group_by(text.copy()).order_by("count(*) DESC", text.copy())
        rows = await self.probe(query.sql(self.dialect, identify=True), characters)
        return None if rows is None else [value for (value,) in rows if value]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())[:MOST_WORDS]


def _with_words(parts: Sequence[Part], words: Sequence[str]) -> Iterator[Part]:
    """Keeps only what matches, since the rest of those documents would be rows of a result."""
    for part in parts:
        values = tuple(v for v in part.values if any(word in v.lower() for word in words))
        if values or any(word in key.lower() for word in words for key in part.path):
            yield replace(part, values=values)


def _with_values(column: Column, cells: Sequence[str]) -> Column:
    bare = column.without_sample()
    if not column.is_cleared and has_personal_content(cells):
        return replace(bare, personal=True)
    # Many numbers or dates are measurements rather than codes, and so close to rows of a result.
    is_many = max(len(cells), column.profile.distinct if column.profile else 0) > MOST_NUMBER_CODES
    if is_many and not (column.is_text or column.labels):
        return replace(bare, sampled=True)
    values = tuple(cell for cell in cells if len(cell) <= LONGEST_VALUE and cell.isprintable())
    is_whole = len(values) == len(cells) < TRIAL_ROWS
    return replace(bare, values=values, sampled=True, has_all_values=is_whole)


def _cleared(parts: Sequence[Part], known: Sequence[Part]) -> tuple[Part, ...]:
    """Drops what a larger sample has shown to be personal, or to lie under keys that are data."""
    personal = {part.path for part in known if part.personal}
    fields = {part.path[:end] for part in known for end in range(1, len(part.path) + 1)}

    def is_data(path: tuple[str, ...]) -> bool:
        return path not in fields and (*path[:-1], ANY_KEY) in fields

    return tuple(
        replace(part, values=(), personal=True) if part.path in personal else part
        for part in parts
        if not any(is_data(part.path[:end]) for end in range(1, len(part.path) + 1))
    )
