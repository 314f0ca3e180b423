"""The facts that the system catalog gives: keys, enums, CHECKs and the definitions of views."""

from collections.abc import Iterator
from dataclasses import replace

from nl2sql_catalog.index.personal_columns import PersonalColumns
from nl2sql_catalog.index.views import read_view
from nl2sql_catalog.profiling.personal_data import has_personal_content
from nl2sql_catalog.retrieval.facts.sampled import LONG_LIST, SHORT_PARTS, listed
from nl2sql_catalog.retrieval.render import Spelling
from nl2sql_catalog.schema import Column, Fact, Table
from nl2sql_catalog.words import has_name

SOURCE = "catalog"
SHORT_SQL, LONG_SQL = 700, 3000
"""Characters of a CHECK or a definition. Neither is ever cut, since a part would mislead."""


def declared_facts(table: Table, personal: PersonalColumns, spelling: Spelling) -> Iterator[Fact]:
    for column in table.columns:
        if column.labels:
            short, long = (_labels(column, spelling, size) for size in (SHORT_PARTS, LONG_LIST))
            longer = long if long != short else ""
            yield Fact(
                table.name, column.name, short, SOURCE, quotes_values=True, longer_text=longer
            )
        if column.base_type:
            yield Fact(table.name, column.name, f"a domain over {column.base_type}", SOURCE)
    if view := read_view(table, personal):
        whole_view = ((table.name, column.name) for column in table.columns)
        fact = Fact(table.name, "", "", SOURCE, (*view.names, *whole_view), quotes_values=True)
        yield from _with_sql(fact, f"defined as {view.sql}")
    for check in table.checks:
        named = [column for column in table.columns if has_name(check, column.name)]
        if named and not (any(c.personal for c in named) or has_personal_content([check])):
            own = named[0].name if len(named) == 1 else ""
            names = tuple((table.name, column.name) for column in named)
            fact = Fact(table.name, own, "", SOURCE, names, quotes_values=True)
            yield from _with_sql(fact, f"CHECK ({' '.join(check.split())})")
    keys = [("unique", key) for key in table.unique_keys] + [
        ("partitioned by", table.partition_key)
    ]
    for kind, key in keys:
        names = tuple((table.name, name) for name in key)
        if kind == "unique" and len(key) == 1:
            yield Fact(table.name, key[0], kind, SOURCE)
        elif key:
            yield Fact(
                table.name, "", f"{kind} ({', '.join(map(spelling.name, key))})", SOURCE, names
            )


def _labels(column: Column, spelling: Spelling, characters: int) -> str:
    kept = listed([spelling.literal(v) for v in column.labels if v.isprintable()], characters)
    more = len(column.labels) - len(kept)
    kind = "any" if column.type == "set" else "one"
    return f"{kind} of {', '.join(kept)}" + (f" and {more} more" if more else "")


def _with_sql(fact: Fact, text: str) -> Iterator[Fact]:
    if len(text) <= SHORT_SQL:
        yield replace(fact, text=text)
    elif len(text) <= LONG_SQL:
        yield replace(fact, longer_text=text)
