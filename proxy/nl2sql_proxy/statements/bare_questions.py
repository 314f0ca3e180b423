"""Tells a bare question from SQL by its opening words, never by its failing to parse."""

import re
from collections.abc import Sequence

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.english.openers import PLAIN, WARY

STATEMENT_WORDS = """abort alter analyse analyze begin call checkpoint close cluster comment commit
    copy create deallocate declare delete discard do drop end execute explain fetch grant import
    insert listen load lock merge move notify prepare reassign refresh reindex release reset revoke
    rollback savepoint security select set show start table truncate unlisten update vacuum values
    with attach change check checksum desc describe detach flush handler help install kill optimize
    pragma purge rename repair replace shutdown signal stop uninstall unlock use xa""".split()  # noqa: SIM905
_SQL_MARKS = re.compile(r"[*=`]|::|(?i:\(\s*select\b|^\w+ from \w+ where\b)")
_SQL_CAPITALS = re.compile(r"\b(SELECT|FROM|WHERE|JOIN|GROUP BY|ORDER BY|VALUES)\b")


class BareQuestions:
    """The opening words by which a question is recognised without ASK."""

    def __init__(self, *, enabled: bool = True, extra: Sequence[str] = ()) -> None:
        for word in extra:
            if not word.isalpha() or word.lower() in STATEMENT_WORDS:
                raise BadInput(
                    f'[proxy] openers: "{word}" cannot open a question',
                    hint="List single words that begin no SQL statement.",
                )
        plain = [*PLAIN, *(word.lower() for word in extra)]
        self.first_words = [*plain, *WARY] if enabled else []
        any_plain = "|".join(map(re.escape, plain))
        forms = [rf"({any_plain})(['\u2019](s|re)|,)?\s+[^\s;(]"]
        forms += [word + sequel for word, sequel in WARY.items()]
        self._opening = re.compile("|".join(forms) if enabled else "(?!)", re.I | re.VERBOSE)

    def opens_question(self, text: str, position: int = 0) -> bool:
        return self._opening.match(text, position) is not None


def looks_like_sql(text: str) -> bool:
    return bool(_SQL_MARKS.search(text) or _SQL_CAPITALS.search(text))
