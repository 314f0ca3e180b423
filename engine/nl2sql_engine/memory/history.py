"""Each connection's last question, for follow-ups and for teaching its answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.caller import Scope
from nl2sql_engine.english.phrasing import without_final_mark
from nl2sql_engine.memory.connections import ConnectionMemory
from nl2sql_engine.parameters import Value
from nl2sql_engine.question import canonical, clean_question
from nl2sql_engine.templates.binding import Values
from nl2sql_engine.templates.placeholders import slot_names

_THEN = re.compile(r"\s*then\b[\s,:]*", re.IGNORECASE)
_ANSWERED = "answered"


@dataclass
class AskedQuestion:
    """A question on its way to an answer, with the one that it follows up."""

    question: str
    """The question in its full form, which says all that it asks."""
    addition: str = ""
    """The words of a follow-up."""
    before: AskedQuestion | None = None
    scope: Scope | None = None
    sql: str = ""
    """Its SQL, once it has been answered. That of a template has its placeholders."""
    is_pinned: bool = False
    rests_on_new_sql: bool = False
    is_named: bool = False
    """True if the caller gave its words, so that it needs no past on this connection."""
    values: Values | None = None
    """The arguments for its slots, if it was asked as a template."""
    wants_only_columns: bool = False
    """True if the values are still to come, so that samples stand in for them."""

    def follow(self, earlier: str) -> None:
        """Makes it a follow-up of that question, if it was asked in its full form."""
        if not self.before:
            self.before = AskedQuestion(earlier, is_named=True)
            self.addition = self.question[len(without_final_mark(earlier)) :].removeprefix(
                "; then "
            )
            self.take(list((self.values or {}).values()))

    def take(self, arguments: Sequence[Value]) -> None:
        """Gives the slots their arguments. A follow-up keeps those of the question before."""
        if not arguments:
            self.values = self.before.values if self.before else None
            arguments = list((self.values or {}).values())
        names = slot_names(self.question)
        if arguments and len(names) != len(arguments):
            raise BadInput(
                f"the question has braces for {len(names)} values, but was given {len(arguments)}",
                hint="Write, for example, nl2sql_ask('orders of {customer}', 'Acme').",
            )
        self.values = dict(zip(names, arguments, strict=True)) if arguments else None
        if self.before and self.before.is_named:
            self.before.take(arguments[: len(slot_names(self.before.question))])


class History:
    """Each connection's last question, for `nl2sql_teach`, and its last answer, for `THEN`."""

    def __init__(self, longest: int) -> None:
        self._longest = longest
        self._last: ConnectionMemory[AskedQuestion | None] = ConnectionMemory()

    def begin(self, text: str, connection: str) -> AskedQuestion:
        """Makes this the connection's last question, whether or not it gets an answer."""
        if then := _THEN.match(text):
            asked = self._follow_up(text[then.end() :], self._last.find(connection, _ANSWERED))
        else:
            self._last.keep(connection, "", None)
            asked = AskedQuestion(clean_question(text, self._longest))
        self._last.keep(connection, "", asked)
        return asked

    def answered(self, asked: AskedQuestion, connection: str) -> None:
        self._last.keep(connection, _ANSWERED, asked)

    def after(self, earlier: str, text: str) -> AskedQuestion:
        """Reads a question for a caller that keeps its own history, and passes it as `earlier`."""
        then = _THEN.match(text)
        if not (earlier or then):
            return AskedQuestion(clean_question(text, self._longest))
        last = (
            AskedQuestion(clean_question(earlier, self._longest), is_named=True)
            if earlier
            else None
        )
        return self._follow_up(text[then.end() if then else 0 :], last)

    def last(self, connection: str, scope: Scope) -> AskedQuestion | None:
        last = self._last.find(connection)
        return last if last and last.scope == scope else None

    def in_full(self, text: str, connection: str, scope: Scope) -> str:
        """Returns a question's full form, for which the words of the last follow-up may stand."""
        last, then = self.last(connection, scope), _THEN.match(text)
        words = clean_question(text[then.end() if then else 0 :], self._longest)
        if last and canonical(words) == canonical(last.addition):
            return last.question
        if then:
            raise BadInput(
                "that is not this connection's last follow-up", hint="Give the question in full."
            )
        return clean_question(text, self._longest)

    def forget(self, connection: str) -> None:
        self._last.forget(connection)

    def _follow_up(self, text: str, last: AskedQuestion | None) -> AskedQuestion:
        addition = clean_question(text, self._longest)
        # A driver may ask once for the columns, and again for the rows.
        if last and last.before and addition == last.addition:
            last = last.before
        if last is None:
            raise nothing_to_follow()
        question = f"{without_final_mark(last.question)}; then {addition}"
        return AskedQuestion(clean_question(question, self._longest), addition, last)


def nothing_to_follow() -> BadInput:
    return BadInput(
        "THEN has no answered question to follow, on this connection and in this role",
        hint="Ask the whole question.",
    )
