"""The facts that come from comparing tables: meanings of codes, stale copies and polymorphism."""

from collections.abc import Iterator

from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.index.meanings import Meanings
from nl2sql_catalog.retrieval.facts.sampled import LONG_LIST, SHORT_PARTS, listed
from nl2sql_catalog.retrieval.render import Renderer
from nl2sql_catalog.schema import Column, Fact, Place, Table, TableName


def copy_fact(name: TableName, catalog: Catalog, renderer: Renderer) -> Fact | None:
    if (copy := catalog.copies.get(name)) is None:
        return None
    text = f"likely a stale copy of {renderer.table_name(copy.original)}"
    names: list[Place] = [(copy.original, "")]
    if lag := copy.lag:
        column = renderer.spelling.name(lag.column)
        text += f": {column} ends at {lag.copy_ends} here, and at {lag.original_ends} there"
        names += [(name, lag.column), (copy.original, lag.column)]
    # Of a table that the index may not sample, only the name was judged.
    rows_of = tuple(own for own in (name, copy.original) if not catalog.tables[own].protected)
    return Fact(name, "", text, "comparison", tuple(names), rows_of, is_essential=True)


def related_facts(table: Table, catalog: Catalog, renderer: Renderer) -> Iterator[Fact]:
    if copy := copy_fact(table.name, catalog, renderer):
        yield copy
    for column in table.columns:
        place = (table.name, column.name)
        if other := catalog.discriminators.get(place):
            text = f"refers to the table that {renderer.spelling.name(other)} stands for"
            yield Fact(*place, text, "comparison", ((table.name, other),), is_essential=True)
        for meanings in catalog.meanings.get(place, ()):
            short, long = (
                _meanings(column, meanings, renderer, n) for n in (SHORT_PARTS, LONG_LIST)
            )
            yield Fact(
                *place,
                text=short,
                source="lookup table" if meanings.rows_of else "view",
                names=meanings.names,
                rows_of=meanings.rows_of,
                quotes_values=True,
                longer_text=long if long != short else "",
            )


def _meanings(column: Column, meanings: Meanings, renderer: Renderer, characters: int) -> str:
    literal = renderer.spelling.literal
    pairs = [
        f"{literal(code) if column.is_text or not code.isdigit() else code} = {literal(label)}"
        for code, label in meanings.labels.items()
        if (code + label).isprintable()
    ]
    kept = listed(pairs, characters)
    origin = renderer.table_name(meanings.origin)
    if meanings.group and meanings.group[1].isprintable():
        origin += (
            f" where {renderer.spelling.name(meanings.group[0])} = {literal(meanings.group[1])}"
        )
    more = f" and {len(pairs) - len(kept)} more" if len(kept) < len(pairs) else ""
    return f"labels in {origin}: {', '.join(kept)}{more}"
