"""Puts values into a template's SQL. Each is checked against its type, and written as a literal."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime

from nl2sql_catalog.errors import BadInput, OverLimit
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.english.periods import period_of
from nl2sql_engine.parameters import Kind, Parameter, Value, as_list
from nl2sql_engine.question import require_text
from nl2sql_engine.templates.placeholders import split_at_placeholders

Values = Mapping[str, Value]
"""The values of a template's parameters, by their names."""

MOST_ITEMS = 1000
LONGEST_VALUE = 2000
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_INTEGER = re.compile(r"([-+]?\d{1,18})(?:\.0*)?", re.ASCII).fullmatch
_NUMBER = re.compile(
    r"[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d\d?)?", re.ASCII
).fullmatch
_MOMENT = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?))? ?(Z|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII,
).fullmatch
_WANTED = {
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "period": "a year, a month or a day, such as 2031, 2031-01 or 2031-01-31",
}
# NULL suits a text of any type, as an enum or a UUID, which no one text would.
_SAMPLES: Mapping[Kind, Value] = {"text": None, "integer": "1", "number": "1", "boolean": "true"}


def bind(sql: str, parameters: Sequence[Parameter], values: Values, dialect: Dialect) -> str:
    literals = literals_of(parameters, values, dialect)
    bound, *rest = split_at_placeholders(sql, frozenset(literals), dialect.sqlglot)
    for name, after in zip(rest[::2], rest[1::2], strict=True):
        # A list stands by itself in IN (...), or else in a test for NULL, which one item answers.
        is_whole_list = bound.rstrip().endswith("(") and after.lstrip().startswith(")")
        written = ", ".join(literals[name] if is_whole_list else literals[name][:1])
        bound += (" " if bound[-1:].isalnum() else "") + written + after
    return bound


def with_samples(sql: str, parameters: Sequence[Parameter], dialect: Dialect) -> str:
    """Returns the SQL with values that let the database plan it, and tell its columns."""
    return bind(sql, parameters, samples(parameters), dialect) if parameters else sql


def samples(parameters: Sequence[Parameter]) -> Values:
    return {each.name: _SAMPLES.get(each.kind, "2000-01-01") for each in parameters}


def literals_of(
    parameters: Sequence[Parameter], values: Values, dialect: Dialect
) -> dict[str, list[str]]:
    """Returns the literals for each placeholder. Only a list has several."""
    literals = {}
    for parameter in parameters:
        items = _items(parameter, values[parameter.name])
        if parameter.kind != "period":
            literals[parameter.name] = [_literal(parameter, item, dialect) for item in items]
        elif period := period_of(items[0] or ""):
            ends = ([_literal(Parameter("", "date"), str(day), dialect)] for day in period)
            literals |= zip(parameter.placeholders, ends, strict=True)
        else:
            raise _misfit(parameter)
    return literals


def _items(parameter: Parameter, value: Value) -> Sequence[str | None]:
    if parameter.is_list and isinstance(value, str):  # Many drivers can bind only a text.
        value = as_list(value)
    if not isinstance(value, tuple):
        return [value]
    if not value:
        raise BadInput(f"the list for {{{parameter.name}}} is empty", hint="Give a value, or NULL.")
    if len(value) > 1 and not parameter.is_list:
        raise BadInput(
            f"{{{parameter.name}}} cannot take a list of {len(value)} values",
            hint=f"Give one value. For several, use it only as IN (:{parameter.name}).",
        )
    if len(value) > MOST_ITEMS:
        raise OverLimit(f"a list may have {MOST_ITEMS} values", hint="Filter in another way.")
    return sorted(value, key=lambda item: item is None)


def _literal(parameter: Parameter, text: str | None, dialect: Dialect) -> str:
    if text is None:
        return "NULL"
    if len(text) > LONGEST_VALUE:
        raise OverLimit(f"a value may have {LONGEST_VALUE} characters", hint="Shorten it.")
    require_text(text, "value")
    if parameter.kind == "text":
        return dialect.literal(text)
    text = text.strip()
    truth = _TRUTHS.get(text.lower())
    if parameter.kind == "boolean" and truth is not None:
        return str(truth).upper()
    if parameter.kind == "integer" and truth is not None:  # MySQL and SQLite store it so.
        return str(int(truth))
    if parameter.kind == "integer" and (whole := _INTEGER(text)):
        return _signed(whole[1])
    if parameter.kind == "number" and _NUMBER(text):
        return _signed(f"{text}.0" if text.lstrip("+-").isdigit() else text)  # Or 19 / 100 is 0.
    if parameter.kind.startswith(("date", "timestamp")) and (moment := _moment(parameter, text)):
        if dialect.sqlglot != "postgres":
            return dialect.literal(moment)
        # As a date, a time would be cut off, and a range would lose its last day.
        kind = "timestamp" if parameter.kind == "date" and " " in moment else parameter.kind
        return f"{kind.upper()} '{moment}'"
    raise _misfit(parameter)


def _signed(number: str) -> str:
    """Brackets keep a minus from making a comment with one before it."""
    return f"({number})" if number.startswith("-") else number.removeprefix("+")


def _moment(parameter: Parameter, text: str) -> str:
    if not (found := _MOMENT(text)):
        return ""
    day, time, zone = found.groups("")
    try:
        datetime.fromisoformat(f"{day} {time or '00:00'}{zone}")
    except ValueError:
        return ""
    # JDBC adds its time zone even to a date.
    if not time or (parameter.kind == "date" and not time.strip("0:.")):
        return day
    return f"{day} {time}{zone if parameter.kind == 'timestamptz' else ''}"


def _misfit(parameter: Parameter) -> BadInput:
    wanted = _WANTED.get(parameter.kind, "a date, such as 2031-01-31 or 2031-01-31 12:00:00")
    return BadInput(
        f"{{{parameter.name}}} must be {wanted}",
        hint="Check that value, and that the values are in the order of the question's names.",
    )
