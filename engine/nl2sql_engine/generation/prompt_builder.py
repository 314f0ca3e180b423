"""Fills in the prompt files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.retrieval.retriever import Selection
from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.generation.prompt_knowledge import PromptKnowledge
from nl2sql_engine.model.base import Request
from nl2sql_engine.prompts.gbnf import OF_PROMPT, ONE_STATEMENT
from nl2sql_engine.prompts.templates import fill

MOST_VALUES = 10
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

    def request(self, name: str, /, **fields: str) -> Request:
        return Request(self.part(name, **fields), grammar=OF_PROMPT.get(name, ""))

    def sql_request(self, *remarks: str) -> Request:
        said = "".join(f"\n\n{remark}" for remark in remarks if remark)
        if self.is_for_small_model:
            return Request(self.part("sql_by_example", remarks=said), grammar=ONE_STATEMENT)
        return self.request("sql", remarks=said)

    def mistake(self, written: str, error: Nl2sqlError) -> str:
        told = f"{error.message}. {error.hint}".strip()
        return self.part("mistake", reply=written[:LONGEST_QUOTED_REPLY], error=told)

    def part(self, name: str, /, **fields: str) -> str:
        return fill(name, **self._common | fields)

    @cached_property
    def _common(self) -> dict[str, str]:
        dialect, renderer = self.dialect, self.selection.renderer
        conditions = ", ".join(
            f"{renderer.table_name(table)}.{dialect.name(column)} = {dialect.literal(value)}"
            for table, column, value in self.selection.values[:MOST_VALUES]
        )
        notes = {"today": ", ".join(self.today), "values": conditions, "context": self.context}
        lines = [fill(name, **{name: text}) for name, text in notes.items() if text]
        lines = [*self.notes, *lines, f"Question: {self.question}"]
        asked = "\n\n".join([*self._taught, "\n".join(lines)])
        return {"schema": self.selection.text, "asked": asked, "dialect": dialect.title}

    @property
    def _taught(self) -> list[str]:
        """The examples and metrics, with what matters most nearest to the question."""
        examples = [
            fill("example", question=pin.question, sql=self._as_shown(pin.sql, pin.tables))
            for pin in reversed(self.prompt_knowledge.examples)
        ]
        return examples + [
            fill(
                "metric",
                names=" or ".join(f'"{name}"' for name in (metric.name, *metric.synonyms)),
                description=metric.description and f" ({metric.description})",
                sql=self._as_shown(metric.sql, metric.tables),
            )
            for metric in self.prompt_knowledge.metrics
        ]

    def _as_shown(self, sql: str, tables: Sequence[TableName]) -> str:
        """Returns the SQL with its tables named as the schema's text names them."""
        for table in tables:
            qualified = re.escape(".".join(map(self.dialect.name, table)))
            shown = self.selection.renderer.table_name(table).replace("\\", r"\\")
            sql = re.sub(rf"(?<![\w'.]){qualified}(?!\w)", shown, sql)
        return sql
