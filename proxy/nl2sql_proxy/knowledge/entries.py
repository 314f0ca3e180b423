"""The entries of a knowledge file as they are written. docs/teaching.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool
from pydantic_core import PydanticKnownError

_REMEDY = "Correct it, or leave it out."


def _trimmed(text: str) -> str:
    if "\0" in text:
        raise ValueError(_REMEDY)
    return text.strip()


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_blanks(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(trimmed for text in texts if (trimmed := _trimmed(text)))


def _refusing_blanks(texts: tuple[str, ...]) -> tuple[str, ...]:
    # Dropping a blank role could leave none, and an example without roles goes to everyone.
    kept = _without_blanks(texts)
    if not kept or len(kept) < len(texts):
        raise ValueError(_REMEDY)
    return kept


def _not_empty(value: object) -> object:
    if not value:
        raise PydanticKnownError("missing")
    return value


def _as_meanings(value: object) -> object:
    """Takes a plain list for codes whose meanings are not given."""
    if isinstance(value, list) and all(type(code) in (str, int) for code in value):
        return dict.fromkeys(map(str, value), "")
    return value


def _trimmed_meanings(codes: Mapping[str, str]) -> Mapping[str, str]:
    _trimmed("".join(codes))
    return {code: " ".join(_trimmed(meaning).split()) for code, meaning in codes.items()}


def _as_advice(value: object) -> object:
    if isinstance(value, bool):
        return "" if value else None
    if isinstance(value, str) and value.lower() in ("true", "false"):
        raise ValueError("Write true or false without quotes, or say what to use instead.")
    return value


Text = Annotated[str, AfterValidator(_trimmed)]
Advice = Annotated[Text | None, BeforeValidator(_as_advice)]
Meanings = Annotated[
    Mapping[str, str], BeforeValidator(_as_meanings), AfterValidator(_trimmed_meanings)
]
Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_without_blanks)]
Roles = Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_refusing_blanks)]
RequiredText = Annotated[Text, AfterValidator(_not_empty)]
RequiredTexts = Annotated[Texts, AfterValidator(_not_empty)]


@dataclass(frozen=True, kw_only=True)
class DescribedEntry:
    """The keys that most kinds of entry have in common. A key that is left out is None."""

    name: RequiredText
    description: Text | None = None
    synonyms: Texts | None = None


@dataclass(frozen=True, kw_only=True)
class TableEntry(DescribedEntry):
    """A `[[table]]`, which describes a table or a view."""

    kind: ClassVar[str] = "table"
    filter: Text | None = None
    deprecated: Advice = None


@dataclass(frozen=True, kw_only=True)
class ColumnEntry(DescribedEntry):
    """A `[[column]]`, which describes a column."""

    kind: ClassVar[str] = "column"
    personal: StrictBool | None = None
    values: Meanings | None = None
    deprecated: Advice = None


@dataclass(frozen=True, kw_only=True)
class TermEntry(DescribedEntry):
    """A `[[term]]`, which defines a business term in words."""

    kind: ClassVar[str] = "term"
    tables: Texts | None = None


@dataclass(frozen=True, kw_only=True)
class Instructions:
    """The `instructions` at the top of the file, which hold for every question."""

    kind: ClassVar[str] = "instruction"
    instructions: Texts


@dataclass(frozen=True, kw_only=True)
class MetricEntry(DescribedEntry):
    """A `[[metric]]`, which defines a business term by a query."""

    kind: ClassVar[str] = "metric"
    sql: RequiredText
    date: Text | None = None


@dataclass(frozen=True, kw_only=True)
class JoinEntry:
    """A `[[join]]`, which stands for a foreign key that the schema does not declare."""

    kind: ClassVar[str] = "join"
    from_: Annotated[RequiredTexts, Field(alias="from")]
    to: RequiredTexts


@dataclass(frozen=True, kw_only=True)
class ExampleEntry:
    """An `[[example]]`, which is a question with its verified SQL."""

    kind: ClassVar[str] = "example"
    question: RequiredText
    sql: RequiredText
    roles: Roles | None = None


FileEntry = (
    Instructions | TableEntry | ColumnEntry | TermEntry | MetricEntry | JoinEntry | ExampleEntry
)
ENTRY_TYPES: dict[str, type[FileEntry]] = {
    "table": TableEntry,
    "column": ColumnEntry,
    "term": TermEntry,
    "metric": MetricEntry,
    "join": JoinEntry,
    "example": ExampleEntry,
}
