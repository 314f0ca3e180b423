"""Decides which constants of a query may be kept: codes, scales and units of time."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.profiling.code_tables import is_free_text, label_column
from nl2sql_catalog.profiling.personal_data import has_personal_content, is_personal_name
from nl2sql_catalog.retrieval.facts.sampled import LEAST_REPEATS, MOST_VALUES
from nl2sql_catalog.schema import Column, Place, Table
from nl2sql_catalog.words import split_words

_UNIT = r"(?:second|minute|hour|day|week|month|quarter|year|epoch|dow|doy|isodow|isoyear)s?"
_IS_TIME = re.compile(
    rf"(?:[+-]?\d{{1,3}} |start of )?{_UNIT}|(?:%\w[- :]?){{1,6}}", re.I
).fullmatch
_IS_SCALE = re.compile(
    r"(?:\d|1[0-2]|24|30|52|60|365|1024|1440|3600|86400|10{2,9})(?:\.0+)?|0\.0*1|365\.25"
).fullmatch
_IS_SHORT = re.compile(r"\w{1,2}").fullmatch
_MAY_BE_RARE_CODE = re.compile(r"\w{1,3}|\d{4}").fullmatch
_IS_LABEL = re.compile(r"[^\W_]+(?:(?:[ _/&-]| [/&-] )[^\W_]+){0,2}").fullmatch
_IS_ALIAS = re.compile(r"[^\W\d_][^\W_]*(?:[ _][^\W_]+){0,3}").fullmatch
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Round, exp.Nullif, exp.Coalesce)
LONGEST_NAME = 32


@dataclass(frozen=True)
class Codes:
    """The judge of which values are codes of a column that is neither personal nor protected."""

    catalog: Catalog
    personal: Collection[Place]
    """The columns that the knowledge file declares personal."""

    def is_open(self, place: Place) -> bool:
        """True if values of the column may be kept at all."""
        table = self.catalog.tables.get(place[0])
        if not (table and (column := table.column(place[1]))):
            return False
        is_withheld = table.protected or column.personal or place in self.personal
        return not (is_withheld or is_free_text(column))

    def has_codes(self, place: Place) -> bool:
        table = self.catalog.tables[place[0]]
        column = table.column(place[1])
        assert column
        if column.labels or column.parts or "bool" in column.type.lower():
            return True
        profile = column.profile
        if not (profile and column.values) or self._refers_to_things(table, column):
            return False
        is_few = profile.distinct <= min(MOST_VALUES, profile.filled / LEAST_REPEATS)
        return is_few and profile.format in ("", "number")

    def is_code(self, place: Place, value: str) -> bool:
        if not self.is_open(place):
            return False
        column = self.catalog.tables[place[0]].column(place[1])
        assert column
        if column.parts:
            parts = [part for part in column.parts if not part.personal]
            known = {text for part in parts for text in (*part.path, *part.values)}
            return value in known or {*re.findall(r"[^\s\"{}\[\]:,]+", value)} <= known
        if value == "0" or (value in column.cells and column.is_text):
            return True
        if not self.has_codes(place):
            return False
        # A sample can miss a rare code.
        may_be_unseen = _IS_SHORT if column.has_all_values else _MAY_BE_RARE_CODE
        return value in column.values + column.labels or bool(may_be_unseen(value))

    def is_seen(self, place: Place, value: str) -> bool:
        """True for a code that the index has found in the column."""
        column = self.catalog.tables[place[0]].column(place[1])
        assert column
        is_stored = value in column.values + column.labels
        return is_stored and self.is_open(place) and self.has_codes(place)

    def _refers_to_things(self, table: Table, column: Column) -> bool:
        """True for a key, unless it refers to a small table of labels."""
        parents = [key.parent for key in table.foreign_keys if key.columns == (column.name,)]
        lookups = (self.catalog.tables[parent] for parent in parents)
        return not all(parent.is_whole and label_column(parent) for parent in lookups)


def is_unit_or_scale(node: exp.Expr) -> bool:
    """True for a constant that is part of a formula, and says nothing of any row."""
    if _IS_TIME(node.name):
        is_value = isinstance(node.parent, exp.Predicate | exp.If | exp.Case | exp.Array)
        return not is_value
    if isinstance(node.parent, exp.Interval):
        return node.name.removeprefix("-").isdigit() and len(node.name) <= 3
    if isinstance(node.parent, exp.If | exp.Case) and node.arg_key in ("true", "default"):
        return node.name in ("0", "1")
    is_operand = isinstance(node.parent, (*_ARITHMETIC, exp.AggFunc))
    return is_operand and not node.is_string and bool(_IS_SCALE(node.name))


def is_label(text: str) -> bool:
    """True for up to three plain words, which leave little room for an instruction."""
    is_short = len(text) <= LONGEST_NAME and len(split_words(text)) <= 3
    return is_short and bool(_IS_LABEL(text)) and not has_personal_content([text])


def is_measure_name(alias: str) -> bool:
    is_plain = len(alias) <= LONGEST_NAME and len(split_words(alias)) <= 4 and _IS_ALIAS(alias)
    return bool(is_plain) and not is_personal_name("", alias)
