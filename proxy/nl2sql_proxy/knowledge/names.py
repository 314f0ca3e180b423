"""Finds the tables and columns that a knowledge file names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Place, Table

# Only with a dot or an underscore is a word in prose surely a name.
_NAMES_IN_PROSE = re.compile(r"\w+(?:\.\w+)+|\w*_\w*").findall


class Names:
    """The tables or columns that a file can name. A name is not split, as a part may hold a dot."""

    def __init__(self, what: str, places: Iterable[Place]) -> None:
        self._what = what
        self._places: dict[str, set[Place]] = defaultdict(set)
        for place in places:
            for name in spellings(place):
                self._places[name.lower()].add(place)

    def all(self, name: str) -> list[Place]:
        alike = self._places.get(name.lower(), set())
        return sorted({place for place in alike if name in spellings(place)} or alike)

    def find(self, name: str) -> Place:
        if len(found := self.all(name)) == 1:
            return found[0]
        if found:
            whole = " or ".join(spellings(place)[-1] for place in found)
            raise BadInput(f"{name} could be several {self._what}s", hint=f"Write {whole}.")
        close = get_close_matches(name.lower(), self._places, n=1)
        form = "table.column" if self._what == "column" else "table"
        hint = f"Did you mean {close[0]}?" if close else f"Write {form} or schema.{form}."
        raise BadInput(f"there is no {self._what} {name}", hint=hint)

    def shortest(self, place: Place) -> str:
        short, whole = spellings(place)
        return short if self._places[short.lower()] == {place} else whole


class SchemaNames:
    """All the names of one database."""

    def __init__(self, tables: Sequence[Table]) -> None:
        places = [(table.name, column.name) for table in tables for column in table.columns]
        self.tables = Names("table", ((table.name, "") for table in tables))
        self.columns = Names("column", places)
        self._by_column: dict[str, list[Place]] = defaultdict(list)
        for place in places:
            self._by_column[place[1].lower()].append(place)

    def in_prose(self, text: str) -> list[tuple[Place, ...]]:
        """Returns, for each name in a text, the tables or columns that it could mean."""
        found = (
            self.tables.all(name) or self.columns.all(name) or self._by_column.get(name.lower())
            for name in _NAMES_IN_PROSE(text)
        )
        return list(dict.fromkeys(tuple(meant) for meant in found if meant))


def spellings(place: Place) -> list[str]:
    table, column = place
    return [f"{name}.{column}" if column else name for name in (table.name, str(table))]
