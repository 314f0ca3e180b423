"""Fills in the prompt files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.index.values import StoredValue
from nl2sql_catalog.retrieval.facts.sampled import path_text
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.retrieval.supplement import OBSERVED
from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.knowledge.entries import KnowledgeEntry
from nl2sql_engine.model.base import Request
from nl2sql_engine.prompts.gbnf import OF_PROMPT, ONE_STATEMENT
from nl2sql_engine.prompts.templates import fill

MOST_VALUES = 10
MOST_LOOKS_A_REPLY = 4
LONGEST_QUOTED_REPLY = 3000


@dataclass(frozen=True)
class PromptBuilder:
    """The writer of every prompt for one question.

    Each prompt is a fresh single turn, since some endpoints demand their own reasoning back in a
    dialogue. The schema comes before the question, so that a runtime can reuse its work on it.
    """

    question: str
    context: str
    selection: Selection
    prompt_knowledge: PromptKnowledge
    dialect: Dialect
    today: Sequence[str]
    notes: Sequence[str]
    is_for_small_model: bool
    may_look: bool
    slots: Sequence[str] = ()

    def request(self, name: str, /, **fields: str) -> Request:
        return Request(self.part(name, **fields), grammar=OF_PROMPT.get(name, ""))

    def sql_request(self, *remarks: str) -> Request:
        said = "".join(f"\n\n{remark}" for remark in remarks if remark)
        if self.is_for_small_model:
            opening = small_opening(self.selection, self.dialect)
            rest = filter(None, [self.selection.own_text, self._common["asked"] + said])
            return Request("\n\n".join(rest), grammar=ONE_STATEMENT, preamble=opening)
        selection = self.selection
        looks = "\n" + fill("looks", most=str(MOST_LOOKS_A_REPLY)) if self.may_look else ""
        same = [self.part("instructions", looks=looks)]
        own: list[str] = []
        if selection.directory and self.may_look:
            directory = fill("directory", names=selection.directory)
            (same if selection.unchanging == "directory" else own).append(directory)
        (same if selection.unchanging == "tables" else own).append(selection.text)
        own.append(self._common["asked"] + said)
        return Request("\n\n".join(own), preamble="\n\n".join(same))

    def mistake(self, written: str, error: Nl2sqlError) -> str:
        told = f"{error.message}. {error.hint}".strip()
        return self.part("mistake", reply=written[:LONGEST_QUOTED_REPLY], error=told)

    def part(self, name: str, /, **fields: str) -> str:
        return fill(name, **self._common | fields)

    @cached_property
    def _common(self) -> dict[str, str]:
        hints = _spread(self.selection.values)[:MOST_VALUES]
        lines = [*self.notes]
        if self.today:
            lines.append(fill("today", today=", ".join(self.today)))
        if plain := [self._hint(found) for found in hints if not found.path]:
            lines.append(fill("values", values=", ".join(plain)))
        if nested := [self._hint(found) for found in hints if found.path]:
            lines.append(fill("nested_values", values=", ".join(nested)))
        if self.slots:
            listed = ", ".join(f":{name}" for name in self.slots)
            lines.append(fill("placeholders", placeholders=listed))
        if self.context:
            lines.append(fill("context", context=self.context))
        lines.append(f"Question: {self.question}")
        asked = "\n\n".join([*self._taught, "\n".join(lines)])
        return {"schema": self.selection.text, "asked": asked, "dialect": self.dialect.title}

    def _hint(self, found: StoredValue) -> str:
        table, value = (
            self.selection.renderer.table_name(found.table),
            self.dialect.literal(found.value),
        )
        column = f"{table}.{self.dialect.name(found.column)}"
        return (
            f"{value} at {path_text(found.path)} of {column}"
            if found.path
            else f"{column} = {value}"
        )

    @property
    def _taught(self) -> list[str]:
        """The definitions and examples, with what matters most nearest to the question."""
        known = self.prompt_knowledge
        texts = []
        if any(f.source == OBSERVED for table in self.selection.tables for f in table.facts):
            texts.append(fill("observations"))
        named = replace(known, related={}).shown
        if others := [entry for entry in known.shown if entry not in named]:
            texts.append("\n".join([fill("related"), *map(self._definition, reversed(others))]))
        if listed := "\n".join(f"- {entry.description}" for entry in known.instructions):
            texts.append(fill("house_rules", instructions=listed))
        for pin in reversed(known.examples):
            prompt, sql = (
                "template" if pin.parameters else "example",
                self._as_shown(pin.sql, pin.tables),
            )
            texts.append(fill(prompt, question=pin.question, sql=sql))
        if any(pin.parameters for pin in known.examples) and not self.slots:
            texts.append(fill("pick_template"))
        return texts + list(map(self._definition, named))

    def _definition(self, entry: KnowledgeEntry) -> str:
        names = " or ".join(f'"{name}"' for name in (entry.name, *entry.synonyms))
        if entry.kind == "term":
            return fill("term", names=names, description=entry.description)
        remarks = ", where a name in braces stands for that definition" if entry.formula else ""
        if entry.date:
            table = self.selection.renderer.table_name(entry.date[0])
            remarks += f", and for a period go by {table}.{self.dialect.name(entry.date[1])}"
        return fill(
            "metric",
            names=names,
            description=entry.description and f" ({entry.description})",
            remarks=remarks,
            sql=self._as_shown(entry.formula or entry.sql, entry.tables),
        )

    def _as_shown(self, sql: str, tables: Sequence[TableName]) -> str:
        """Returns the SQL with its tables named as the schema's text names them."""
        for table in tables:
            qualified = re.escape(".".join(map(self.dialect.name, table)))
            shown = self.selection.renderer.table_name(table).replace("\\", r"\\")
            sql = re.sub(rf"(?<![\w'.]){qualified}(?!\w)", shown, sql)
        return sql


def small_opening(selection: Selection, dialect: Dialect) -> str:
    """Returns the part of a small model's prompt that does not depend on the question."""
    return fill("sql_by_example", dialect=dialect.title, schema=selection.common_text).rstrip()


def _spread(values: Sequence[StoredValue]) -> list[StoredValue]:
    """Orders values so that each column gives one before any gives a second."""
    by_column = defaultdict(list)
    for found in values:
        by_column[found.table, found.column].append(found)
    return [found for turn in zip_longest(*by_column.values()) for found in turn if found]
