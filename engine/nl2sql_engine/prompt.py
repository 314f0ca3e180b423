"""Fills in the prompt files."""

from functools import cache
from importlib.resources import files
from string import Template

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.retrieval import Selection
from nl2sql_engine.dialect import Dialect

MOST_VALUES = 10
LONGEST_QUOTED_REPLY = 3000


def first_prompt(question: str, context: str, selection: Selection, dialect: Dialect) -> str:
    """The schema comes first, so that a runtime can reuse its work on it."""
    conditions = [
        f"{selection.renderer.table_name(table)}.{dialect.name(column)} = {dialect.literal(value)}"
        for table, column, value in selection.values[:MOST_VALUES]
    ]
    values = _fill("values", values=", ".join(conditions)) + "\n" if conditions else ""
    values += _fill("context", context=context) + "\n" if context else ""
    return _fill(
        "direct", schema=selection.text, question=question, values=values, dialect=dialect.title
    )


def retry_prompt(prompt: str, reply: str, error: Nl2sqlError) -> str:
    """A fresh single turn: some endpoints demand their own reasoning back in a dialogue."""
    mistake = f"{error.message}. {error.hint}".strip()
    return _fill("retry", prompt=prompt, reply=reply[:LONGEST_QUOTED_REPLY], error=mistake)


def _fill(name: str, /, **fields: str) -> str:
    return _template(name).substitute(fields)


@cache
def _template(name: str) -> Template:
    return Template((files(__package__) / "prompts" / f"{name}.txt").read_text().strip())
