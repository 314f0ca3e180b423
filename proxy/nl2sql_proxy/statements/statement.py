"""A statement as a list of SQL texts and of placeholders where its questions stand."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain

from nl2sql_catalog.errors import BadInput, Nl2sqlError, NotSupported, OverLimit
from nl2sql_engine.caller import Answer
from nl2sql_engine.parameters import Value


class Form(Enum):
    """The way in which a statement asks. The value is the function's name, where there is one."""

    ASK = auto()
    EXPLAIN = auto()
    COMMAND = auto()
    SQL = "nl2sql"
    ROWS = "nl2sql_ask"
    JSON = "nl2sql_json"


Argument = str | int | None
"""A text, the number of the parameter that will bring it, or nothing."""
ValueArgument = Argument | tuple[Argument, ...]
Bound = bytes | tuple[str | None, ...] | None
"""A bind parameter: its text as the client encoded it, the items of an array, or NULL."""


@dataclass(frozen=True)
class Placeholder:
    """The place in a statement where a question stands, or a call of a command."""

    form: Form
    arguments: tuple[Argument, ...]
    """The question alone, or all the arguments of a command."""
    alias: str | None = None
    """Its name as a table. It is None outside FROM."""
    columns: tuple[tuple[str, str], ...] = ()
    """The names, and any types, of `AS alias(name type, ...)`."""
    is_column: bool = False
    """True if it stands by itself in a select list, with no name."""
    command: str = ""
    """The name of a command or of a listing."""
    opening: str = ""
    """The word that makes the question a follow-up."""
    is_verbose: bool = False
    values: tuple[ValueArgument, ...] = ()
    """The arguments that follow the question."""

    @property
    def function(self) -> str:
        return self.command or str(self.form.value)

    @property
    def question(self) -> Argument:
        return self.arguments[0] if self.arguments else None

    @property
    def parameters(self) -> list[int]:
        lists = (value if isinstance(value, tuple) else (value,) for value in self.values)
        every = chain(self.arguments, *lists)
        return [argument for argument in every if isinstance(argument, int)]

    @property
    def gives_rows(self) -> bool:
        return self.form in (Form.ASK, Form.ROWS, Form.JSON)

    @property
    def has_column_types(self) -> bool:
        return any(column_type for _, column_type in self.columns)


Substitution = Callable[[Placeholder, Answer], str]
"""Writes the SQL that takes a placeholder's place, in one dialect."""


def text_of(argument: Argument, bound: Sequence[Bound], codec: str) -> str | None:
    if isinstance(text := value_of(argument, bound, codec), tuple):
        raise BadInput("a parameter is an array where a text is needed", hint="Bind one text.")
    return text


def value_of(argument: ValueArgument, bound: Sequence[Bound], codec: str) -> Value:
    if isinstance(argument, tuple):
        return tuple(text_of(item, bound, codec) for item in argument)
    if not isinstance(argument, int):
        return argument
    if not 0 < argument <= len(bound):
        raise Nl2sqlError(f"there is no parameter ${argument}", sqlstate="42P02")
    value = bound[argument - 1]
    return value.decode(codec, "surrogateescape") if isinstance(value, bytes) else value


def known_question(placeholder: Placeholder) -> str:
    if isinstance(placeholder.question, int):
        raise NotSupported(
            "this driver asks for the columns before it sends the question as a parameter",
            hint="Put the question in the SQL as a literal, add AS t(name type, ...), "
            "or use nl2sql_json($1).",
        )
    return f"{placeholder.opening}{placeholder.question}"


@dataclass(frozen=True)
class Cursor:
    """The name and options of a cursor that a statement declares."""

    name: str
    binary: bool
    hold: bool


@dataclass(frozen=True)
class Statement:
    """One statement of a client's query string."""

    parts: tuple[str | Placeholder, ...]
    cursor: Cursor | None = None
    """The cursor of a DECLARE. The parts are then those of its query."""
    text: str = ""
    """The statement as it was written, if it is SQL."""
    refusal: Nl2sqlError | None = None

    @property
    def placeholders(self) -> list[Placeholder]:
        return [part for part in self.parts if isinstance(part, Placeholder)]

    @property
    def parameters(self) -> list[int]:
        """The numbers of the parameters that bring a question or a command's argument."""
        return [number for placeholder in self.placeholders for number in placeholder.parameters]

    @property
    def is_one_answer(self) -> bool:
        """True if it reads nothing beside the rows of one question."""
        around = "".join(part for part in self.parts if isinstance(part, str)).lower().split()
        is_bare = around in ([], ["select", "*", "from"]) and not self.cursor
        return is_bare and [placeholder.gives_rows for placeholder in self.placeholders] == [True]

    def substituted(self, answers: Mapping[Placeholder, Answer], substitute: Substitution) -> str:
        """Returns the statement's text, with the SQL of each answer in its placeholder's place."""
        return "".join(
            part if isinstance(part, str) else substitute(part, answers[part])
            for part in self.parts
        )


def too_long(limit: int) -> OverLimit:
    return OverLimit(
        f"a question or guarded statement may have at most {limit} bytes",
        hint="Shorten it, or raise [limits] statement_bytes.",
    )
