"""Keeps the rows of small tables that may say what the codes in other tables mean."""

from dataclasses import replace

from nl2sql_catalog.profiling.personal_data import may_name_people
from nl2sql_catalog.profiling.profile import LONGEST_VALUE, Sample
from nl2sql_catalog.schema import Column, Table
from nl2sql_catalog.words import split_words

MOST_ROWS = 1000
MOST_COLUMNS = 12
NARROW = 4
"""In a table of at most this many columns, a label is recognised under any name."""
LONGEST_CODE = 40
FREE_TEXT_WORDS = frozenset(["note", "notes", "comment", "comments", "remark", "remarks", "body"])
LABEL_WORDS = ("label", "meaning", "name", "title", "caption", "description", "descr", "desc")


def is_free_text(column: Column) -> bool:
    return not FREE_TEXT_WORDS.isdisjoint(split_words(column.name)[-1:])


def label_column(table: Table) -> Column | None:
    """Returns the column that gives each row a name for people to read."""
    texts = [
        column
        for column in table.columns
        if column.is_text and column.values and column.name not in table.primary_key
        if column.profile and not column.profile.format
        if 2 * column.profile.distinct > column.profile.filled
    ]
    is_of_people = may_name_people(table.name.name) or any(c.personal for c in table.columns)
    texts = [column for column in texts if column.is_cleared or not is_of_people]
    for word in LABEL_WORDS:
        if named := [column for column in texts if word in split_words(column.name)]:
            return named[0]
    texts = [column for column in texts if not is_free_text(column)]
    if texts and len(table.columns) <= NARROW:
        return max(texts, key=lambda column: sum(map(len, column.values)) / len(column.values))
    return None


def with_cells(table: Table, sample: Sample) -> Table:
    """Returns a table that has labels with the cells of those, and of what may be their codes."""
    is_small = sample.is_whole and sample.size <= MOST_ROWS and len(table.columns) <= MOST_COLUMNS
    if not (is_small and (label := label_column(table))):
        return table

    def kept(column: Column) -> Column:
        cells = sample.cells.get(column.name, ())
        if column is label:
            short = (cell if len(cell or "") <= LONGEST_VALUE else None for cell in cells)
            return replace(column, cells=tuple(short))
        may_be_code = column.profile and column.profile.format in ("", "number")
        if may_be_code and all(cell and len(cell) <= LONGEST_CODE for cell in cells):
            return replace(column, cells=tuple(cells))
        return column

    return replace(table, columns=tuple(map(kept, table.columns)))
