"""Words the knowledge file's rules about tables and columns as facts for a prompt."""

from collections.abc import Iterator
from dataclasses import replace

from nl2sql_catalog.retrieval.facts.sampled import LONG_LIST, LONG_PARTS, listed
from nl2sql_catalog.retrieval.render import Spelling
from nl2sql_catalog.retrieval.supplement import RULE
from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Fact, Table
from nl2sql_engine.knowledge.entries import Knowledge, KnowledgeEntry


def rule_facts(
    table: Table, knowledge: Knowledge, visibility: Visibility, spelling: Spelling
) -> Iterator[Fact]:
    for entry in knowledge.by_table.get(table.name, ()):
        name = entry.columns[0][0] if entry.kind == "column" else ""
        fact = Fact(table.name, name, "", RULE)
        if entry.deprecated is not None:
            yield replace(fact, text=deprecation(entry, visibility), is_essential=True)
        if entry.filters:
            text = (
                f"default filter, added unless you test its columns: {' AND '.join(entry.filters)}"
            )
            yield replace(fact, text=text, names=entry.names, quotes_values=True, is_essential=True)
        if entry.values and (column := table.column(name)):
            codes = [
                _code(code, meaning, spelling, is_text=column.is_text)
                for code, meaning in entry.values
            ]
            short, long = (_codes(codes, size) for size in (LONG_LIST // 3, LONG_PARTS))
            longer = long if long != short else ""
            yield replace(fact, text=short, longer_text=longer, quotes_values=True)


def deprecation(entry: KnowledgeEntry, visibility: Visibility) -> str:
    """Says that something is deprecated, and what to use if the caller may know of that."""
    may_know = entry.deprecated and all(map(visibility.may_read, entry.advice_names))
    return f"deprecated ({entry.deprecated})" if may_know else "deprecated"


def _code(code: str, meaning: str, spelling: Spelling, *, is_text: bool) -> str:
    stored = code if not is_text and code.removeprefix("-").isdigit() else spelling.literal(code)
    return f"{stored} = {meaning}" if meaning else stored


def _codes(codes: list[str], characters: int) -> str:
    kept = listed(codes, characters)
    more = f" and {len(codes) - len(kept)} more" if len(kept) < len(codes) else ""
    return f"codes: {', '.join(kept)}{more}"
