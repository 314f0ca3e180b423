"""The facts that a table's own sample gives: its size, values, nested parts and dates."""

import json
import re
from collections.abc import Iterator, Sequence

from nl2sql_catalog.index.copies import date_range
from nl2sql_catalog.profiling.code_tables import is_free_text, label_column
from nl2sql_catalog.profiling.profile import is_whole_number
from nl2sql_catalog.retrieval.render import Spelling
from nl2sql_catalog.schema import ANY_KEY, EACH_ELEMENT, Column, Fact, Part, Table

SOURCE = "sample"
SHORT_LIST, LONG_LIST = 160, 1500
"""Characters in a list of values."""
SHORT_PARTS, LONG_PARTS = 500, 2000
MOST_VALUES = 300
LEAST_REPEATS = 1.5
MOST_UNREPEATED_VALUES = 40
# A month, a day, or seconds or milliseconds since 1970.
_MAY_BE_A_TIME = re.compile(r"(19|20)\d\d[01]\d([0-3]\d)?|1\d{9}(\d{3})?").fullmatch
_IS_PLAIN_KEY = re.compile(r"\w+").fullmatch


def sampled_facts(table: Table, spelling: Spelling) -> Iterator[Fact]:
    def fact(column: str, text: str, longer_text: str = "") -> Fact:
        longer_text = longer_text if longer_text != text else ""
        return Fact(
            table.name, column, text, SOURCE, rows_of=(table.name,), longer_text=longer_text
        )

    if table.is_empty:
        text = "empty when last sampled"
        yield Fact(table.name, "", text, SOURCE, rows_of=(table.name,), is_essential=True)
    elif table.rows:
        yield fact("", f"about {float(f'{table.rows:.2g}'):,.0f} rows")
    keys = {*table.primary_key, *(name for key in table.foreign_keys for name in key.columns)}
    naming = _naming_columns(table)
    for column in table.columns:
        if column.parts:
            short, long = (parts_text(column, spelling, size) for size in (SHORT_PARTS, LONG_PARTS))
            yield fact(column.name, short, long)
        elif _has_list(column, names_rows=column.name in naming) and (
            column.is_text or column.name not in keys
        ):
            short, long = (_values_text(column, spelling, size) for size in (SHORT_LIST, LONG_LIST))
            yield fact(column.name, short, long)
        elif column.values and column.is_text and column.profile and column.profile.format:
            yield fact(column.name, f"text such as {spelling.literal(column.values[0])}")
    for column in table.columns:
        if text := ", ".join(_range_and_nulls(table, column)):
            yield fact(column.name, text)


def listed(values: Sequence[str], characters: int) -> list[str]:
    """Returns as many of the first values as fit."""
    kept = []
    for value in values:
        if (characters := characters - len(value) - 2) < 0:
            break
        kept.append(value)
    return kept


def parts_text(column: Column, spelling: Spelling, characters: int) -> str:
    """Describes a nested column. If room is short, values give way before paths do."""
    for size in (characters // 2, SHORT_LIST, SHORT_LIST // 3, 0):
        entries = [_part_text(part, spelling, size) for part in column.parts]
        if len(kept := listed(entries, characters)) == len(entries):
            break
    if len(kept) < len(entries):
        kept.append(f"and {len(entries) - len(kept)} more")
    kind = "holds JSON as text, with" if column.is_text else "holds"
    return f"{kind} {', '.join(kept)}" + ("" if column.has_all_values else ", in a sample")


def path_text(path: Sequence[str]) -> str:
    text = ""
    for key in path:
        is_bare = key == ANY_KEY or _IS_PLAIN_KEY(key)
        text += key if key == EACH_ELEMENT else f".{key if is_bare else json.dumps(key)}"
    return "elements" if text == EACH_ELEMENT else text.removeprefix(".")


def _part_text(part: Part, spelling: Spelling, characters: int) -> str:
    spelled = part.values if part.type == "number" else list(map(spelling.literal, part.values))
    kept = listed(spelled, characters)
    values = ", ".join([*kept, "..."] if len(kept) < len(spelled) else kept)
    return f"{path_text(part.path)} {part.type}".strip() + (f" ({values})" if kept else "")


def _naming_columns(table: Table) -> set[str]:
    """Returns the label and the codes by which a question may name a row of a small table."""
    if not (table.is_whole and (label := label_column(table))):
        return set()
    return {label.name, *table.primary_key, *(name for key in table.unique_keys for name in key)}


def _has_list(column: Column, *, names_rows: bool) -> bool:
    profile = column.profile
    if not (profile and column.values) or column.labels or profile.format in ("date", "timestamp"):
        return False
    if is_free_text(column):
        return False
    repeats = profile.distinct <= MOST_VALUES and profile.distinct * LEAST_REPEATS <= profile.filled
    return repeats or (names_rows and profile.distinct <= MOST_UNREPEATED_VALUES)


def _values_text(column: Column, spelling: Spelling, characters: int) -> str:
    assert column.profile
    values = [value for value in column.values if value.isprintable()]
    if not column.is_text and all(map(is_whole_number, values)):
        kept = sorted(listed(values, characters), key=int)
    else:
        kept = listed(list(map(spelling.literal, values)), characters)
    if len(kept) < column.profile.distinct:
        count = f"{column.profile.distinct}{'' if column.has_all_values else ' or more'}"
        return f"{count} values, such as {', '.join(kept)}" if kept else f"{count} values"
    return f"{'all values' if column.has_all_values else 'sampled values'}: {', '.join(kept)}"


def _range_and_nulls(table: Table, column: Column) -> Iterator[str]:
    if (profile := column.profile) is None:
        return
    if (dates := date_range(column)) and table.sample_reaches_end:
        yield f"{'' if table.is_whole else 'sampled '}{dates[0]} to {dates[1]}"
    elif _MAY_BE_A_TIME(profile.low) and _MAY_BE_A_TIME(profile.high):
        yield f"sampled {profile.low} to {profile.high}"
    elif profile.format == "number" and profile.low.startswith("-"):
        yield "some negative"
    if profile.has_blanks:
        yield "some blank"
    if profile.null_share and (profile.filled or table.is_whole):
        yield f"{min(max(profile.null_share, 0.01), 0.99 if profile.filled else 1):.0%} null"
    elif profile.null_share:
        yield "often null"
