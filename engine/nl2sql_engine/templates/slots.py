"""Reads the words in a slot as a value: a number, a date or period, or a stored value.

Nothing is guessed. Words that could be two values, or that say more than a value, are none.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import Column, Place, Table
from nl2sql_catalog.words import STOP_WORDS, fold
from nl2sql_engine.databases.dialect import TRIAL_ROWS, CallerSession, Dialect, checked_today
from nl2sql_engine.english.periods import RELATIVE, period_of
from nl2sql_engine.parameters import Parameter, Value
from nl2sql_engine.templates.binding import LONGEST_VALUE, Values

MOST_LISTED = 10
_NUMBERS = "zero one two three four five six seven eight nine ten".split()  # noqa: SIM905
_IS_INTEGER = re.compile(r"-?\d{1,18}", re.ASCII).fullmatch
_IS_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?", re.ASCII).fullmatch
_IS_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3}){1,5}(\.\d+)?", re.ASCII).fullmatch
_QUOTED = re.compile(r"""['"\u2018\u201c](.+)['"\u2019\u201d]""").fullmatch
_BETWEEN_ITEMS = re.compile(r",? (?:and|or) |, ")
_MAY_HAVE_ACCENT = re.compile(r"[^bfhjkmpqvwx0-9 ]")


@dataclass(frozen=True)
class SlotReader:
    """The reader of slots for one question. It finds stored values on the caller's connection."""

    session: CallerSession
    dialect: Dialect
    _stored: dict[tuple[Place, str], str | None] = field(default_factory=dict)

    async def values(
        self, parameters: Sequence[Parameter], texts: Mapping[str, str]
    ) -> Values | None:
        values = {}
        for parameter in sorted(parameters, key=lambda each: bool(each.column)):  # Cheapest first.
            if (value := await self._value(parameter, texts[parameter.name])) is None:
                return None
            values[parameter.name] = value
        return values

    async def _value(self, parameter: Parameter, text: str) -> Value:
        whole = await self._item(parameter, text)
        if whole is not None or not parameter.is_list:
            return (whole,) if parameter.is_list else whole
        if not 1 < len(parts := _BETWEEN_ITEMS.split(text)) <= MOST_LISTED:
            return None
        items = tuple([await self._item(parameter, part) for part in parts])
        return None if None in items else items

    async def _item(self, parameter: Parameter, text: str) -> str | None:
        text = quoted[1] if (quoted := _QUOTED(text)) else text
        if parameter.column:
            if (parameter.column, text) not in self._stored:
                self._stored[parameter.column, text] = await self._find(parameter.column, text)
            return self._stored[parameter.column, text]
        if parameter.kind == "text":  # Its SQL may compare it with a year as text.
            return _number(parameter, text) if parameter.name == "year" else None
        if parameter.kind == "boolean":
            return text if text.lower() in ("true", "false") else None
        if parameter.kind in ("integer", "number"):
            return _number(parameter, text)
        return await self._period(parameter, text)

    async def _period(self, parameter: Parameter, text: str) -> str | None:
        today = await checked_today(self.session) if text.lower() in RELATIVE else ()
        if not (period := period_of(text, date.fromisoformat(today[0]) if today else None)):
            return None
        days = (period[1] - period[0]).days
        if days > 1 and parameter.kind != "period":  # "Until 2031" could mean its start or its end.
            return None
        return period[0].isoformat()[: 10 if days == 1 else 7 if days <= 31 else 4]

    async def _find(self, place: Place, text: str) -> str | None:
        """Returns the stored value that is spelled so, or else the only one that reads alike."""
        access = (await self.session.access({place[0].name})) if self.session.scope.policy else None
        if access is not None and not (place[0] in access and access[place[0]].allows(place[1])):
            return None  # The server itself would refuse what grants withhold.
        # As a view, it gets the checks that any relation could need.
        table = Table(place[0], (Column(place[1], "text", is_text=True),), kind="view")
        spellings = [text, f"{text}."]  # A question's last full stop may belong to "Acme Inc."
        found = await self.session.look_up([table], [each.lower() for each in spellings])
        stored = [each.value for each in found]
        if not stored:  # It reads only the first rows, and knows no accents.
            stored = await self._search(place, f"= {self.dialect.literal(text)}", "{}")
        if not stored:
            pattern = self.dialect.literal(_MAY_HAVE_ACCENT.sub("_", fold(text)))
            stored = await self._search(place, f"LIKE {pattern}", "lower(trim({}))")
        if text in stored:
            return text
        alike = {value for value in stored if fold(value) in map(fold, spellings)}
        # "it" is a word, and no way to write the code IT.
        return alike.pop() if len(alike) == 1 and text.lower() not in STOP_WORDS else None

    async def _search(self, place: Place, test: str, form: str) -> list[str]:
        """Returns the values that pass a test, or none if they are too many or too slow to find."""
        table, column = ".".join(map(self.dialect.name, place[0])), self.dialect.name(place[1])
        sql = f"SELECT DISTINCT {column} FROM {table} WHERE {form.format(column)} {test}"
        try:
            checked = await self.session.check(self.session.normalise(sql), None, plan=False)
            rows = await self.session.trial(checked.sql, 1, LONGEST_VALUE) or ()
        except Nl2sqlError:
            return []
        return [value for (value,) in rows] if len(rows) < TRIAL_ROWS else []


def _number(parameter: Parameter, text: str) -> str | None:
    if text.lower() in _NUMBERS:
        text = str(_NUMBERS.index(text.lower()))
    elif _IS_GROUPED(text) and not parameter.is_list:
        text = text.replace(",", "")
    if parameter.name == "year" and len(text) != len("2031"):
        return None
    return text if (_IS_INTEGER if parameter.kind == "integer" else _IS_NUMBER)(text) else None
