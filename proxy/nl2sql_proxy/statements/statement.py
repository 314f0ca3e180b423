"""A statement with holes where its questions stand, and the SQL that fills them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from nl2sql_catalog.errors import Nl2sqlError, NotSupported
from nl2sql_engine.caller import Answer


class Form(Enum):
    ASK = auto()
    EXPLAIN = auto()
    SQL = "nl2sql"
    ROWS = "nl2sql_ask"
    JSON = "nl2sql_json"
    TEACH = "nl2sql_teach"
    FORGET = "nl2sql_forget"


Argument = str | int | None
"""A text, the number of the parameter that will bring it, or nothing."""


@dataclass(frozen=True)
class Hole:
    form: Form
    question: Argument
    alias: str | None = None
    """Its name as a table; None outside FROM."""
    columns: tuple[tuple[str, str], ...] = ()
    """The names, and any types, of `AS alias(name type, ...)`."""
    is_column: bool = False
    """It stands by itself in a select list, with no name."""
    sql: Argument = None
    """What is taught."""
    opening: str = ""
    """The word that makes it a follow-up."""

    @property
    def parameters(self) -> list[int]:
        return [number for number in (self.question, self.sql) if isinstance(number, int)]

    @property
    def gives_rows(self) -> bool:
        return self.form in (Form.ASK, Form.ROWS, Form.JSON)


def text_of(argument: Argument, values: Sequence[bytes | None], codec: str) -> str | None:
    if not isinstance(argument, int):
        return argument
    if not 0 < argument <= len(values):
        raise Nl2sqlError(f"there is no parameter ${argument}", sqlstate="42P02")
    value = values[argument - 1]
    return None if value is None else value.decode(codec, "surrogateescape")


def notices_of(answers: Mapping[Hole, Answer]) -> list[str]:
    notices = []
    for hole, answer in answers.items():
        notices += [answer.sql] if hole.gives_rows else []
        notices += answer.remarks if hole.form is not Form.EXPLAIN else []
    return notices


def known_question(hole: Hole) -> str:
    if isinstance(hole.question, int):
        raise NotSupported(
            "this driver asks for the columns before it sends the question as a parameter",
            hint="Put the question in the SQL as a literal, add AS t(name type, ...), "
            "or use nl2sql_json($1).",
        )
    return f"{hole.opening}{hole.question}"


@dataclass(frozen=True)
class Cursor:
    name: str
    binary: bool
    hold: bool


@dataclass(frozen=True)
class Statement:
    parts: tuple[str | Hole, ...]
    cursor: Cursor | None = None
    """Set for DECLARE, whose query the parts then are."""
    text: str = ""
    """As it was written, if it is SQL."""
    refusal: Nl2sqlError | None = None

    @property
    def holes(self) -> list[Hole]:
        return [part for part in self.parts if isinstance(part, Hole)]

    @property
    def parameters(self) -> list[int]:
        """The numbers of those that bring a text of ours."""
        return [number for hole in self.holes for number in hole.parameters]

    @property
    def is_one_answer(self) -> bool:
        """It reads nothing beside the rows of one question."""
        around = "".join(part for part in self.parts if isinstance(part, str)).lower().split()
        is_bare = around in ([], ["select", "*", "from"]) and not self.cursor
        return is_bare and [hole.gives_rows for hole in self.holes] == [True]

    def filled(self, answers: Mapping[Hole, Answer], fill: Callable[[Hole, Answer], str]) -> str:
        return "".join(p if isinstance(p, str) else fill(p, answers[p]) for p in self.parts)
