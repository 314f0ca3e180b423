"""A statement with holes where its questions stand, and the SQL that fills them."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.postgres.quoting import literal
from nl2sql_engine.caller import Answer


class Form(Enum):
    ASK = auto()
    EXPLAIN = auto()
    SQL = "nl2sql"
    ROWS = "nl2sql_ask"
    JSON = "nl2sql_json"


@dataclass(frozen=True)
class Hole:
    form: Form
    question: str | int
    """The text, or the number of the parameter that will bring it."""
    alias: str | None = None
    """Its name as a table; None outside FROM."""
    columns: tuple[tuple[str, str], ...] = ()
    """The names, and any types, of `AS alias(name type, ...)`."""

    @property
    def gives_rows(self) -> bool:
        return self.form not in (Form.SQL, Form.EXPLAIN)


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

    def filled(self, answers: Mapping[Hole, Answer]) -> str:
        return "".join(p if isinstance(p, str) else _fill(p, answers[p]) for p in self.parts)

    def around(self, query: str) -> str:
        if self.cursor is None:
            return query
        # Fetches, and the commit of a cursor WITH HOLD, would run the query outside the read-only
        # savepoint. In this form it runs to its end inside, and they read what it stored.
        name, binary, hold = self.cursor.name, self.cursor.binary, self.cursor.hold
        return (
            f"DECLARE {name} {'BINARY ' * binary}SCROLL CURSOR {'WITH HOLD ' * hold}FOR "
            f"WITH nl2sql_rows AS MATERIALIZED ({query}) SELECT * FROM nl2sql_rows"
        )


def _text(text: str) -> str:
    return f"{literal(text)}::pg_catalog.text"


def _fill(hole: Hole, answer: Answer) -> str:
    # Like any function of one value, ours name their column after their alias.
    column = hole.alias or hole.form.value
    match hole.form:
        case Form.ASK:
            return answer.sql
        case Form.EXPLAIN:
            rows = (f"({_text(item)}, {_text(text)})" for item, text in answer.explanation.items())
            return f"SELECT * FROM (VALUES {', '.join(rows)}) AS explanation(item, detail)"
        case Form.SQL:
            query = f"SELECT {_text(answer.sql)} AS {column}"
        case Form.JSON:
            query = (
                f"SELECT pg_catalog.row_to_json(answer.*) AS {column} FROM ({answer.sql}) answer"
            )
        case Form.ROWS:
            query = answer.sql
    if hole.alias is None:
        return f"({query})"
    names = ", ".join(name for name, _ in hole.columns)
    if any(kind for _, kind in hole.columns):
        casts = ", ".join(f"CAST({name} AS {kind})" for name, kind in hole.columns)
        # The empty branch makes the server refuse a list that would drop columns.
        nulls = ", ".join("NULL" for _ in hole.columns)
        query = f"SELECT {casts} FROM (({query}) UNION ALL SELECT {nulls} WHERE false) q({names})"
    return f"({query}) AS {hole.alias}" + (f"({names})" if names else "")
