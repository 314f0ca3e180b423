"""Says why a question gets no answer, and what is missing."""

import re
from difflib import get_close_matches

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, OverLimit, Unanswerable
from nl2sql_catalog.retrieval import Selection
from nl2sql_catalog.words import split_words, stems
from nl2sql_engine.dialect import Dialect

LACKS = "the tables that you may read cannot answer this"


class NoUsableSql(Unanswerable):
    """Another way of asking the model may yet succeed."""


def raise_if_missing(missing: str) -> None:
    if missing:
        raise _lacking(missing)


def no_usable_sql(last: Nl2sqlError, question: str, selection: Selection) -> Nl2sqlError:
    if isinstance(last, NotPermitted | OverLimit):
        return last
    if missing := invented_for(last, question, selection):
        return _lacking(missing)
    grant = "If the table exists, you need SELECT on it. " * (last.sqlstate == "42P01")
    return NoUsableSql(
        f"the model wrote no usable SQL for this question: {last.message}",
        hint=grant + "Reword it with the names of tables and columns, or set a stronger [model].",
    )


def too_unsure(confidence: float, least: float) -> Unanswerable:
    return Unanswerable(
        f"the SQL for this question is too doubtful: its confidence is {confidence:.2f}",
        hint=f"Name the tables and columns in it, or lower [answer] min_confidence ({least:g}).",
    )


def invented_for(error: Nl2sqlError, question: str, selection: Selection) -> str:
    """The column that the model made up for a word of the question which no name resembles."""
    if error.sqlstate != "42703":
        return ""
    name = _unknown_column(error.message)
    names = [text for t in selection.tables for text in (t.name.name, *(c.name for c in t.columns))]
    known = set(stems(" ".join(names)))
    is_asked_for = set(stems(name)).intersection(stems(question)) - known
    return " ".join(split_words(name)) if is_asked_for else ""


def suggest_column(complaint: str, selection: Selection, dialect: Dialect) -> str:
    """From visible columns only. The server's own hint may name any."""
    columns = [(table, column) for table in selection.tables for column in table.columns]
    names = {column.name.lower() for _, column in columns}
    close = get_close_matches(_unknown_column(complaint).lower(), names, n=1)
    spelled = [
        f"{selection.renderer.table_name(table.name)}.{dialect.name(column.name)}"
        for table, column in columns
        if column.name.lower() in close
    ]
    return f"There is {', '.join(spelled[:3])}." if spelled else ""


def _unknown_column(complaint: str) -> str:
    words = re.sub(" does not exist$| in '[^']*'$", "", complaint).split()
    return words[-1].rpartition(".")[2].strip("\"'")


def _lacking(missing: str) -> Unanswerable:
    return Unanswerable(
        f"{LACKS}; missing: {missing}",
        hint="If it goes by another name, ask with that. Otherwise you may need SELECT on it.",
    )
