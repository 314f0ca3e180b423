"""Reads a reply in which the model picks a verified template, and gives its values."""

import json
import re
from collections.abc import Sequence

from nl2sql_catalog.errors import BadInput, OverLimit, QueryError
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.memory.pins import Basis, Pin
from nl2sql_engine.model.reasoning import without_reasoning
from nl2sql_engine.parameters import as_value
from nl2sql_engine.templates.binding import bind

_PICK = re.compile(r"^[ \t`*]*+-- *+Template: *+(?=\{)", re.IGNORECASE | re.MULTILINE).search
_REMEDY = "Give a shown template's exact question and a value for each name, or write SQL."


def picked_template(reply: str, shown: Sequence[Pin], dialect: Dialect) -> tuple[Basis, str] | None:
    """Returns the pick and its SQL, or None if the reply is no pick."""
    if not (found := _PICK(text := without_reasoning(reply))):
        return None
    try:
        pick, _ = json.JSONDecoder().raw_decode(text, found.end())
        (template,) = (pin for pin in shown if pin.parameters and pin.question == pick["question"])
        values = {name: as_value(value) for name, value in pick["values"].items()}
    except (AttributeError, KeyError, RecursionError, ValueError):
        raise QueryError("the reply names no template that was shown", hint=_REMEDY) from None
    if values.keys() != {parameter.name for parameter in template.parameters}:
        raise QueryError("the values are not those of the template", hint=_REMEDY)
    try:
        sql = bind(template.sql, template.parameters, values, dialect)
    except (BadInput, OverLimit) as error:
        raise QueryError(error.message, hint=_REMEDY) from None
    return Basis(template.question, values=values), sql
