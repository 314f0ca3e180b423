"""Says why a question gets no answer, and what is missing."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, OverLimit, Unanswerable
from nl2sql_catalog.retrieval.selection import Selection
from nl2sql_catalog.words import content_words, stem, stems
from nl2sql_engine.databases.dialect import Dialect
from nl2sql_engine.english.replies import SQL_WORDS
from nl2sql_engine.generation.draft import RejectedSql
from nl2sql_engine.generation.extract import says_change, split_remark
from nl2sql_engine.question import change_refused

_TEXT = re.compile(r"'[^']*'")
_OUTPUT_NAME = re.compile(r"""\bAS\s+("[^"]+"|`[^`]+`|\w+)""", re.IGNORECASE)
LACKS = "the tables found for this question cannot answer it"


class MissingData(Unanswerable):
    """The tables that the model was shown lack something that the question needs."""

    def __init__(self, missing: str) -> None:
        super().__init__(
            f"{LACKS}; missing: {missing}",
            hint="If it goes by another name, ask with that. Otherwise you may need SELECT on it.",
        )
        self.missing = missing


def raise_if_declined(reply: str) -> None:
    """Raises if the model says that the tables lack something, or that a change is asked for."""
    if missing := split_remark(reply, "Missing")[0]:
        raise MissingData(missing)
    if says_change(reply):
        raise change_refused()


def no_usable_sql(failure: RejectedSql) -> Nl2sqlError:
    last = failure.error
    if isinstance(last, NotPermitted | OverLimit):
        return last
    grant = "If the table exists, you need SELECT on it. " if last.sqlstate == "42P01" else ""
    return Unanswerable(
        f"the model wrote no usable SQL for this question: {last.message}",
        hint=grant + "Reword it with the names of tables and columns, or set a stronger [model].",
    )


def too_unsure(confidence: float, least: float) -> Unanswerable:
    return Unanswerable(
        f"the SQL for this question is too doubtful: its confidence is {confidence:.2f}",
        hint=f"Name the tables and columns in it, or lower [answer] min_confidence ({least:g}).",
    )


def in_doubt(doubts: Sequence[str], sql: str) -> Unanswerable:
    return Unanswerable(
        f"the SQL for this question is in doubt: {'; '.join(doubts)}",
        hint="Reword the question, or give its right SQL: SELECT nl2sql_teach('question', 'SQL'). "
        f"The SQL in doubt is: {sql}",
    )


def invents_a_name(failure: RejectedSql, question: str, selection: Selection) -> bool:
    """True if the model made up a table or column for words of the question that no table has."""
    if failure.error.sqlstate not in ("42703", "42P01"):
        return False
    sql = _TEXT.sub("", failure.written)
    own_names = {name.strip('"`').lower() for name in _OUTPUT_NAME.findall(sql)}
    others = (name for name in re.findall(r"\w+", sql) if name.lower() not in own_names)
    return bool(_foreign_words(" ".join(others), question, selection))


def is_relabelled(sql: str, question: str, selection: Selection) -> bool:
    """True if an output is named for a word of the question that no table speaks of."""
    return bool(_foreign_words(" ".join(_OUTPUT_NAME.findall(sql)), question, selection))


def _foreign_words(text: str, question: str, selection: Selection) -> list[str]:
    foreign = set(stems(text)) - set(stems(selection.text)) - SQL_WORDS
    words = dict.fromkeys(content_words(question))
    return [word for word in words if stem(word) in foreign and word.isalpha() and word[2:]]


def suggest_column(complaint: str, selection: Selection, dialect: Dialect) -> str:
    """Suggests a near name among the visible columns. The server's own hint may name any."""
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
