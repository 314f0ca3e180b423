"""The catalog's sections of the settings file. docs/settings.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import Field

from nl2sql_catalog.schema import TableName

# The types of settings. They are strict, so that `true` is no number and "5" is no count.
Switch = Annotated[bool, Field(strict=True)]
Count = Annotated[int, Field(strict=True, gt=0)]
Amount = Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)]
AmountOrZero = Annotated[float, Field(strict=True, ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(strict=True, ge=0, le=1)]


@dataclass(frozen=True)
class SourceOptions:
    """The `[source]` settings, which name this database server in the store."""

    name: str = "default"


@dataclass(frozen=True)
class StoreOptions:
    """The `[store]` settings, which say where pins, knowledge and the index are kept."""

    url: str = field(default="", repr=False)
    programs: str = ""


@dataclass(frozen=True)
class IndexOptions:
    """The `[index]` settings, which say what is indexed, and whether and when it is sampled."""

    values: Switch = True
    resample_after: Amount = 3600
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def admits(self, table: TableName) -> bool:
        is_included = not self.include or _matches(table, self.include)
        return is_included and not _matches(table, self.exclude)


def _matches(table: TableName, patterns: tuple[str, ...]) -> bool:
    """True if a pattern fits the table's name. One with a dot is also tried with the schema."""
    for pattern in patterns:
        literal = pattern.lower().replace("[", "[[]")
        names = [table.name, str(table)] if "." in pattern else [table.name]
        if any(fnmatchcase(name.lower(), literal) for name in names):
            return True
    return False


@dataclass(frozen=True)
class EmbeddingOptions:
    """The `[embedding]` settings, which choose the model that turns text into vectors."""

    url: str = ""
    name: str = "Xenova/all-MiniLM-L6-v2"
    api_key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
