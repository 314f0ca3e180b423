"""Takes the SQL out of a model's reply.

A query is never shortened until it parses: without its faulty last clause it would run, and
give a wrong answer that looks right.
"""

import re
from collections.abc import Callable, Iterator

from nl2sql_catalog.errors import QueryError, Unanswerable

LONGEST_REMARK = 300

_FENCE = re.compile(
    r"(?:```|~~~)(?:[ \t]*(?!select\b|with\b)[\w+-]*[ \t]*\r?\n|(?:\w*sql)?)(.*?)(?:```|~~~|\Z)",
    re.DOTALL | re.IGNORECASE,
)
_READ = r"""(\(\s*)*(SELECT\b
    | WITH\s+(RECURSIVE\s+)?("[^"]+"|`[^`]+`|\w+)\s*(\([^()]*\)\s*)?
      AS\s*((NOT\s+)?MATERIALIZED\s*)?\()"""
_WRITE = r"""(INSERT\s+INTO|DELETE\s+FROM|MERGE\s+INTO|UPDATE\s+\S+\s+((AS\s+)?\w+\s+)?SET|TRUNCATE
    | (DROP|ALTER)\s+(TABLE|VIEW|INDEX|SCHEMA|DATABASE|ROLE|USER))\b"""
_FLAGS = re.IGNORECASE | re.VERBOSE
_STARTS_WRITE = re.compile(_WRITE, _FLAGS)
_STARTS_READ = re.compile(rf"(\s|--[^\n]*\n|/\*.*?\*/)*+{_READ}", _FLAGS)
# In capitals anywhere; in any case at the start of a line, after a label, or in backticks.
_START = re.compile(
    rf"(?<!\w)(?:{_READ}|{_WRITE}) | (?:^|(?<=[:`>]))[ \t]*(?i:{_READ}|{_WRITE})",
    re.VERBOSE | re.MULTILINE,
)
_NEXT_STATEMENT = re.compile(
    rf"\s*((?i:{_READ}|{_WRITE})|(COMMIT|BEGIN|SET|CREATE|GRANT|COPY|CALL|DO)\b)", re.VERBOSE
)
_CLAUSE = """select|from|where|group|order|having|limit|offset|fetch|window|union|except|intersect
    |join|left|right|inner|outer|full|cross|natural|on|using|and|or|not|case|when|then|else|end|as"""
_QUOTED_OR_END = re.compile(
    rf"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?P<name>`[\w ()%/#-]+`)
    | (?P<end> ; | ` | </\w+>
      | \n\s*(?!(?i:{_CLAUSE})\b)  # A line of prose.
        (\*\*\w|\#|[A-Z][a-z]*(:\s|,?(\ (?!(?i:{_CLAUSE})\b)[a-z]+){{2}})))""",
    re.VERBOSE | re.DOTALL,
)
_STRAY_CLAUSE = re.compile(rf"(?<!`)([^\n]*\n)?\s*(?!SELECT)({_CLAUSE.upper()})\b", re.VERBOSE)
_CODE = re.compile(r"`[^`]*`|'[^'\n]*'(?!\w)|--[^\n]*")
_DECLINES = re.compile(
    r"\b(cannot|can.t|unable\ to|not\ possible\ to|impossible\ to)\ (be\ )?(answer|determin)",
    _FLAGS,
)


def split_remark(reply: str, label: str) -> tuple[str, str]:
    """Returns what a line such as `-- Missing: ...` says, and the reply without that line."""
    text = reply.rpartition("</think>")[2]
    line = re.compile(rf"^[\s`*]*(?:-- *)?{label}\**:[ *]*(.*)", re.MULTILINE | re.IGNORECASE)
    said = found[1].strip(" `*.\r") if (found := line.search(text)) else ""
    said = "".join(filter(str.isprintable, said))[:LONGEST_REMARK]
    return "" if said.lower() in ("none", "nothing", "n/a") else said, line.sub("", text, 1)


def extract_sql(reply: str, parses: Callable[[str], bool]) -> str | None:
    """Returns the one statement in a reply, even a faulty one, whose error can be fed back."""
    text = reply.rpartition("</think>")[2].strip()  # Some templates leave out the opening tag.
    if "<think>" in text or not text:
        return None
    if parses(text):
        return text
    fenced: list[str] = [block.strip() for block in _FENCE.findall(text) if block.strip()]
    if writes := [block for block in fenced if _STARTS_WRITE.match(block)]:
        return writes[0]  # A SELECT beside it would only be there to show the change.
    if _DECLINES.search(_CODE.sub("", _FENCE.sub("", text))):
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
    while start := _START.search(text, position):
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
        if found["end"] and not goes_on and not _STRAY_CLAUSE.match(text, found.end()):
            return found.start()
    return len(text)
