"""Answers a strong model's requests to see more of the schema and its values before it writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nl2sql_catalog.index.catalog import LARGE_TABLES
from nl2sql_catalog.retrieval.facts.sampled import listed, parts_text
from nl2sql_catalog.retrieval.render import BYTES_A_TOKEN
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.schema import Access, Column, Part, Table, TableName
from nl2sql_catalog.words import fold
from nl2sql_engine.databases.live_values import ROWS_SEARCHED
from nl2sql_engine.generation.checking import Checker
from nl2sql_engine.generation.prompt_builder import MOST_LOOKS_A_REPLY
from nl2sql_engine.model.reasoning import without_reasoning

LONGEST_LOOK = 200
TABLES_FOUND, NAMES_FOUND = 3, 15
SHORTLIST = 150

_LOOK = re.compile(r"^[ \t`*]*+(?:-- *+)?Look\**+:[ *]*+(\w++)[ \t]*+(.*)", re.MULTILINE | re.I)
_QUOTES = re.compile(r"""["'`]""")


@dataclass(frozen=True)
class Look:
    """One request of the model, such as `values orders.country germany`."""

    verb: str
    subject: str

    def __str__(self) -> str:
        return f"{self.verb} {self.subject}"


def looks_in(reply: str) -> list[Look]:
    found = (
        Look(
            verb.lower()[:20], "".join(filter(str.isprintable, subject[:LONGEST_LOOK])).strip(" *;")
        )
        for verb, subject in _LOOK.findall(without_reasoning(reply))[:MOST_LOOKS_A_REPLY]
    )
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class Looker:
    """The source of findings for one question. It tells only what the caller may see."""

    checker: Checker
    access: dict[TableName, Access]
    """The mapping that the checker's retriever reads, which a look may add to."""

    async def finding(self, look: Look, tokens: int) -> str:
        subject = _QUOTES.sub("", look.subject)
        if look.verb == "find":
            return await self._find(subject, tokens)
        if look.verb not in ("table", "values", "keys"):
            return "There is no such look."
        name, rest = await self._table_at_start(subject)
        if name is None:
            return "There is no such table that you may read."
        if look.verb == "table":
            return self._describe([name], tokens)
        table = self.checker.retriever.as_seen(name)
        columns = [c for c in table.columns if _starts_with(rest, f".{c.name}")]
        if not columns:
            return "That table has no such column that you may read. Write TABLE.COLUMN."
        column = max(columns, key=lambda column: len(column.name))
        words = rest[len(column.name) + 1 :].strip()
        return await self._values(table, column, words, int(tokens * BYTES_A_TOKEN))

    async def unseen_matches(self, words: str) -> list[TableName]:
        """Returns those of the best tables for some words that the prompt does not show."""
        shown = {table.name for table in self.checker.selection.tables}
        return [name for name in (await self._ranked(words))[:TABLES_FOUND] if name not in shown]

    async def _ranked(self, words: str) -> list[TableName]:
        search = Search(self.checker.retriever.catalog, words, None)
        await self._widen(search.shortlist(SHORTLIST))
        return list(self.checker.retriever.rank(search).tables)

    async def _find(self, words: str, tokens: int) -> str:
        ranked, retriever = await self._ranked(words), self.checker.retriever
        names = f"Best first: {', '.join(map(retriever.renderer.table_name, ranked[:NAMES_FOUND]))}"
        room = tokens - int(len(names) / BYTES_A_TOKEN)
        return f"{names}\n\n{self._describe(await self.unseen_matches(words), room)}".strip()

    def _describe(self, names: list[TableName], tokens: int) -> str:
        retriever = self.checker.retriever
        tables = retriever.in_detail(names, tokens, self.checker.question)
        return "\n\n".join(map(retriever.renderer.table, tables))

    async def _widen(self, names: set[str]) -> None:
        """Checks the caller's grants on further tables of a large schema."""
        if names and len(self.checker.retriever.catalog.tables) > LARGE_TABLES:
            self.access.update(await self.checker.session.access(names))

    async def _table_at_start(self, text: str) -> tuple[TableName | None, str]:
        """Returns the visible table with whose name the text starts, and the rest of the text."""
        catalog, lower = self.checker.retriever.catalog, text.lower()
        await self._widen({name.name for name in catalog.tables if name.name.lower() in lower})
        shown = {table.name for table in self.checker.selection.tables}
        fitting = [
            (len(form), self.access[name].on_path, name in shown, name)
            for name in self.checker.retriever.names
            for form in (str(name), name.name)
            if _starts_with(text, form)
        ]
        if not fitting:
            return None, ""
        length, _, _, name = max(fitting)
        return name, text[length:]

    async def _values(self, table: Table, column: Column, words: str, characters: int) -> str:
        live = await self.checker.live_values.column(table, column, words)
        if (live or column).personal:
            return "It may hold personal data, whose values are not shown."
        spelling = self.checker.dialect
        if parts := [*(live.parts if live else ()), *column.parts]:
            described = replace(column, parts=_merged(parts), has_all_values=False)
            return f"It {parts_text(described, spelling, characters)}."
        wanted = fold(words).split() or [""]
        indexed = [v for v in column.values + column.labels if any(w in fold(v) for w in wanted)]
        values = list(dict.fromkeys([*(live.values if live else ()), *indexed]))
        values.sort(key=lambda value: -sum(word in fold(value) for word in wanted))
        is_small = table.rows is not None and table.rows < ROWS_SEARCHED / 2
        extent = "" if is_small or not live else f" (at most {ROWS_SEARCHED:,} rows were searched)"
        if kept := listed([spelling.literal(v) for v in values if v.isprintable()], characters):
            is_whole = live and live.has_all_values and len(kept) == len(values)
            return f"{'Found' if is_whole else 'Found, among others'}: {', '.join(kept)}{extent}"
        if live and live.has_all_values and words:
            others = await self._values(table, column, "", characters)
            return f"None was found with one of those words. {others}"
        return (
            "No values found." if live and live.has_all_values else "Its values cannot be listed."
        )


def _merged(parts: Sequence[Part]) -> tuple[Part, ...]:
    """Joins the parts that have one path, keeping the order of paths and of values."""
    merged: dict[tuple[str, ...], Part] = {}
    for part in parts:
        first = merged.get(part.path, part)
        is_personal = first.personal or part.personal
        values = () if is_personal else tuple(dict.fromkeys(first.values + part.values))
        merged[part.path] = replace(first, values=values, personal=is_personal)
    return tuple(merged.values())


def _starts_with(text: str, name: str) -> bool:
    return bool(re.match(rf"{re.escape(name)}(?!\w)", text, re.IGNORECASE))
