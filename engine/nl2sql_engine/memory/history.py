"""Each connection's last question, for follow-ups and for teaching its answer."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.question import canonical, clean_question, without_final_mark

_THEN = re.compile(r"\s*then\b[\s,:]*", re.IGNORECASE)


@dataclass
class Asked:
    question: str
    """In its full form, which says all that it asks."""
    addition: str = ""
    """The words of a follow-up."""
    before: Asked | None = None
    scope: Scope | None = None
    sql: str = ""
    """Once it is answered."""
    is_pinned: bool = False
    rests_on_new_sql: bool = False
    is_named: bool = False
    """The caller gave its words, so it needs no past on this connection."""


class History:
    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._last: ConnectionMemory[Asked | None] = ConnectionMemory()

    def begin(self, text: str, connection: str) -> Asked:
        """It is now the last question, whether or not it gets an answer."""
        if then := _THEN.match(text):
            asked = self._follow_up(text[then.end() :], self._last.find(connection))
        else:
            self._last.keep(connection, "", None)
            asked = Asked(clean_question(text, self._longest))
        self._last.keep(connection, "", asked)
        return asked

    def after(self, earlier: str, text: str) -> Asked:
        """For a caller that keeps its own history. `earlier` is a question in full, or empty."""
        then = _THEN.match(text)
        if not (earlier or then):
            return Asked(clean_question(text, self._longest))
        last = Asked(clean_question(earlier, self._longest), is_named=True) if earlier else None
        return self._follow_up(text[then.end() if then else 0 :], last)

    def last(self, connection: str, scope: Scope) -> Asked | None:
        last = self._last.find(connection)
        return last if last and last.scope == scope else None

    def in_full(self, text: str, connection: str, scope: Scope) -> str:
        """The words of the last follow-up stand for its full form."""
        last, then = self.last(connection, scope), _THEN.match(text)
        words = clean_question(text[then.end() if then else 0 :], self._longest, is_addition=True)
        if last and canonical(words) == canonical(last.addition):
            return last.question
        if then:
            raise BadInput(
                "that is not this connection's last follow-up", hint="Give the question in full."
            )
        return clean_question(text, self._longest)

    def forget(self, connection: str) -> None:
        self._last.forget(connection)

    def _follow_up(self, text: str, last: Asked | None) -> Asked:
        addition = clean_question(text, self._longest, is_addition=True)
        # A driver may ask once for the columns, and again for the rows.
        if last and last.before and (addition == last.addition or not last.sql):
            last = last.before
        if last is None:
            raise nothing_to_follow()
        question = f"{without_final_mark(last.question)}; then {addition}"
        return Asked(clean_question(question, self._longest, is_addition=True), addition, last)


def nothing_to_follow() -> BadInput:
    return BadInput(
        "THEN has no question to follow, on this connection and in this role",
        hint="Ask the whole question.",
    )
