"""Fills in the prompt files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from string import Template

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.retrieval import Selection
from nl2sql_engine.dialect import Dialect
from nl2sql_engine.model.base import Request

MOST_VALUES = 10
LONGEST_QUOTED_REPLY = 3000
# One line with no fence or prose around it takes a small model half the time.
ONE_QUERY = r'root ::= ("SELECT " | "WITH ") [^;\n]+ ";"'


@dataclass(frozen=True)
class Brief:
    """What every prompt for one question draws on.

    Each is a fresh single turn, since some endpoints demand their own reasoning back in a dialogue.
    The schema comes before the question, so that a runtime can reuse its work on it.
    """

    question: str
    context: str
    selection: Selection
    dialect: Dialect
    today: Sequence[str]
    is_for_small_model: bool

    def request(self, name: str, /, **fields: str) -> Request:
        return Request(self.part(name, **fields))

    def sql_request(self, *remarks: str) -> Request:
        said = "".join(f"\n\n{remark}" for remark in remarks if remark)
        if self.is_for_small_model:
            return Request(self.part("sql_by_example", remarks=said), grammar=ONE_QUERY)
        return self.request("sql", remarks=said)

    def mistake(self, written: str, error: Nl2sqlError) -> str:
        told = f"{error.message}. {error.hint}".strip()
        return self.part("mistake", reply=written[:LONGEST_QUOTED_REPLY], error=told)

    def part(self, name: str, /, **fields: str) -> str:
        return _template(name).substitute(self._common | fields)

    @cached_property
    def _common(self) -> dict[str, str]:
        dialect, renderer = self.dialect, self.selection.renderer
        conditions = ", ".join(
            f"{renderer.table_name(table)}.{dialect.name(column)} = {dialect.literal(value)}"
            for table, column, value in self.selection.values[:MOST_VALUES]
        )
        notes = {"today": ", ".join(self.today), "values": conditions, "context": self.context}
        lines = [_template(name).substitute({name: text}) for name, text in notes.items() if text]
        asked = "\n".join([*lines, f"Question: {self.question}"])
        return {"schema": self.selection.text, "asked": asked, "dialect": dialect.title}


def without_date(prompt: str) -> str:
    """A good reply is the same on any day."""
    return re.sub(r"(?m)^(Today is )\d{4}-\d\d-\d\d", r"\1", prompt)


@cache
def _template(name: str) -> Template:
    return Template((files(__package__) / "prompts" / f"{name}.txt").read_text().strip())
