"""Takes the SQL out of a model's reply.

A query is never shortened until it parses: without its faulty last clause it would run, and
give a wrong answer that looks right. A reply may be padded, so no pattern here may backtrack far.
"""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from nl2sql_catalog.errors import QueryError, Unanswerable
from nl2sql_engine.english.replies import declines
from nl2sql_engine.generation.prose import is_foreign_sentence, is_prose
from nl2sql_engine.model.reasoning import without_reasoning

LONGEST_REMARK = 300
MOST_CANDIDATES = 50

_FENCE = re.compile(
    r"""(?:```|~~~) (?: [ \t]*+ (?!select\b|with\b) [\w+-]*+ [ \t]*+ \r?\n | (?:\w{0,20}sql)? )
    (.*?) (?:```|~~~|\Z)""",
    re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_READ = r"""(\(\s*+){0,20}+(SELECT\b
    | WITH\s++(RECURSIVE\s++)?("[^"]++"|`[^`]++`|\w++)\s*+(\([^()]*+\)\s*+)?
      AS\s*+((NOT\s++)?MATERIALIZED\s*+)?\()"""
_WRITE = r"""(INSERT\s++INTO|DELETE\s++FROM|MERGE\s++INTO|TRUNCATE
    | UPDATE\s++\S++\s++((AS\s++)?\w++\s++)?SET
    | (CREATE|DROP|ALTER)\s++(TABLE|VIEW|INDEX|SCHEMA|DATABASE|ROLE|USER))\b"""
_FLAGS = re.IGNORECASE | re.VERBOSE
_STARTS_WRITE = re.compile(_WRITE, _FLAGS)
_STARTS_READ = re.compile(rf"(\s|--[^\n]*+\n|/\*.*?\*/)*+{_READ}", _FLAGS)
# In capitals anywhere; in any case at the start of a line, after a label, or in backticks.
_START = re.compile(
    rf"(?<!\w)(?:{_READ}|{_WRITE}) | (?:^|(?<=[:`>]))[ \t]*+(?i:{_READ}|{_WRITE})",
    re.VERBOSE | re.MULTILINE,
)
_NEXT_STATEMENT = re.compile(
    rf"\s*+((?i:{_READ}|{_WRITE})|(COMMIT|BEGIN|SET|CREATE|GRANT|COPY|CALL|DO)\b)", re.VERBOSE
)
_QUOTED_OR_END = re.compile(
    r"""'[^']*+' | "[^"]*+" | --[^\n]*+ | /\*.*?(?:\*/|\Z) | `[\w ()%/#-]++`
    | (?P<end> ; | ` | </\w++> ) | \n\s*+ (?=(?P<line>[^\n]++))""",
    re.VERBOSE | re.DOTALL,
)
_STRAY_CLAUSE = re.compile(
    r"""(?<!`)([^\n]{0,500}+\n)?\s*+
    (FROM|WHERE|GROUP|ORDER|HAVING|LIMIT|OFFSET|FETCH|WINDOW|UNION|EXCEPT|INTERSECT|JOIN|LEFT|RIGHT
    |INNER|OUTER|FULL|CROSS|NATURAL|ON|USING|AND|OR|NOT|CASE|WHEN|THEN|ELSE|END|AS)\b""",
    re.VERBOSE,
)
_CODE = re.compile(r"`[^`]*+`|'[^'\n]*+'(?!\w)|--[^\n]*+")
_CHANGE = re.compile(r"[\s`*]*+(sql\s++)?-- *+change\b", re.IGNORECASE)


def split_remark(reply: str, label: str) -> tuple[str, str]:
    """Returns what a line such as `-- Missing: ...` says, and the reply without that line."""
    text = without_reasoning(reply)
    line = re.compile(rf"^[ \t`*]*+(?:-- *+)?{label}\**+:[ *]*+(.*)", re.MULTILINE | re.IGNORECASE)
    said = found[1].strip(" `*.\r") if (found := line.search(text)) else ""
    said = "".join(filter(str.isprintable, said))[:LONGEST_REMARK]
    return "" if said.lower() in ("none", "nothing", "n/a") else said, line.sub("", text, 1)


def says_change(reply: str) -> bool:
    """True for the reply `-- Change`. Above a query, that is only a comment."""
    text = without_reasoning(reply)
    return bool(_CHANGE.match(text)) and not _START.search(text)


def extract_sql(reply: str, parses: Callable[[str], bool]) -> str | None:
    """Returns the one statement in a reply, even a faulty one, whose error can be fed back."""
    text = without_reasoning(reply).strip()
    if not text:
        return None
    if parses(text) and not is_foreign_sentence(text.rpartition("\n")[2]):
        return text
    blocks = filter(None, (found[1].strip() for found in _FENCE.finditer(text)))
    fenced = list(islice(blocks, MOST_CANDIDATES))
    if writes := [block for block in fenced if _STARTS_WRITE.match(block)]:
        return writes[0]  # A SELECT beside it would only be there to show the change.
    if declines(_CODE.sub("", _FENCE.sub("", text))):
        raise Unanswerable(
            "the model found no way to answer this from the tables that you may read",
            hint="Reword it with the names of the tables and columns.",
        )
    bare = list(_statements(text, parses))
    inline = [statement for statement in bare if f"`{statement}`" in text]
    candidates = (
        [block for block in fenced if _STARTS_READ.match(block)]
        or [statement for statement in bare if statement not in inline]
        or inline
        or list(filter(parses, fenced))
    )
    if len({" ".join(candidate.rstrip(";").split()) for candidate in candidates}) > 1:
        raise QueryError("the reply held several queries", hint="Give only one.")
    return candidates[0] if candidates else None


def _statements(text: str, parses: Callable[[str], bool]) -> Iterator[str]:
    position = 0
    for _ in range(MOST_CANDIDATES):
        if not (start := _START.search(text, position)):
            return
        position = _end_of_statement(text, start.start())
        statement = text[start.start() : position].strip()
        if re.match(r"[A-Z][a-z]+ (the|all|a|an)\b", statement) and not parses(statement):
            position = start.end()  # "Select the rows where..." is prose.
        else:
            yield statement


def _end_of_statement(text: str, start: int) -> int:
    for found in _QUOTED_OR_END.finditer(text, start):
        # A second statement stays attached, so that the guard refuses the pair.
        goes_on = found[0] == ";" and _NEXT_STATEMENT.match(text, found.end())
        may_end = found["end"] or (found["line"] and is_prose(found["line"]))
        if may_end and not goes_on and not _STRAY_CLAUSE.match(text, found.end()):
            return found.start()
    return len(text)
