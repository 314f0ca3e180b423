"""Checks a question before any work is spent on it."""

import re

from nl2sql_catalog.errors import BadInput, NotReadOnly, OverLimit
from nl2sql_engine.english.phrasing import asks_for_change, without_final_mark

_SPACE_OR_QUOTED = re.compile(r"""((?<!\w)'[^'\n]*'|"[^"\n]*")|\s+""")


def clean_question(text: str, longest: int) -> str:
    if len(text.strip()) > longest:
        raise OverLimit(
            f"the question has {len(text.strip())} characters; the limit is {longest}",
            hint="Shorten it, or raise [limits] question_characters.",
        )
    question = _SPACE_OR_QUOTED.sub(lambda found: found[1] or " ", text).strip().rstrip("; ")
    if not any(character.isalnum() for character in question):
        raise BadInput("the question is empty", hint="Ask, for example, how many orders there are.")
    require_text(question, "question")
    if asks_for_change(question):
        raise change_refused()
    return question


def change_refused() -> NotReadOnly:
    return NotReadOnly(
        "the question asks for a change, and a question can only read",
        hint="To change data, write the SQL yourself.",
    )


def require_text(text: str, what: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise BadInput(f"the {what} is not valid text", hint="Check the client's encoding.")


def canonical(question: str) -> str:
    """Returns the form by which a question is pinned.

    It ignores only what cannot change the answer: letter case may matter in a value.
    """
    return question[:1].lower() + without_final_mark(question[1:])
