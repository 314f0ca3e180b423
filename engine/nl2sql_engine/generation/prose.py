"""Tells a line of prose, in any language, from a line that goes on with a query.

In doubt it is SQL. Prose that is kept gives an error, but SQL that is cut gives a wrong answer.
"""

import re
from itertools import pairwise

from nl2sql_engine.databases.mysql_sqlite.rules import word_set

LONGEST_OPENING = 400
# Among the first three words of a line that continues a query, at least one is of these.
_KEYWORDS = word_set(
    """select from where group order by having limit offset fetch window qualify union except
    intersect minus all join straight_join left right inner outer full cross natural lateral on
    using and or not xor case when then else end as in is isnull notnull null like ilike rlike
    regexp glob match similar sounds member escape between overlaps asc desc nulls collate at over
    filter within partition rows range groups with for lock into use force ignore indexed
    tablesample interval div mod distinct exists"""
)
_MARKDOWN = re.compile(r"\*\*\w|#|[A-Z][a-z]*:\s").match
_WORDS = re.compile(r"[^\W\d_][^\s_=<>()*.]*+(?: ++[^\W\d_][^\s_=<>()*.]*+)*+").match
_ENDS_SENTENCE = re.compile(r"[\w)`'\"\u00bb\u201d] ?[.!:]\Z|[^\0-\x7f]\Z").search
_OTHER_SCRIPTS_MARK = re.compile("[\u3001\u3002\uff01\uff0c\uff1a\u0964\u060c]").search


def is_prose(line: str) -> bool:
    line = line.strip()
    if _MARKDOWN(line) or is_foreign_sentence(line):
        return True
    if not (opening := _WORDS(line[:LONGEST_OPENING].lstrip("(\u00bf\u00a1"))):
        return False
    first, *others = words = opening[0].split()
    is_keyword = [word.lower().rstrip(",") in _KEYWORDS for word in words]
    if first.isascii() and first.isupper() and first[1:]:
        return is_foreign_sentence(" ".join(others))  # Or it is a keyword, even if mistyped.
    if not first.islower() and _ENDS_SENTENCE(line[-3:]) and not re.search("[=<>]", line):
        has_plain_pair = any(not (a or b) for a, b in pairwise(is_keyword))
        if not is_keyword[0] or has_plain_pair:
            return True
    if line[0] == "(" or is_keyword[0]:
        return False
    is_list = any(word.endswith(",") for word in words[first.istitle() : 2])
    return len(words) >= 3 and not any(is_keyword[:3]) and not is_list


def is_foreign_sentence(line: str) -> bool:
    """True for a sentence in a script without spaces, which a database would take for one name."""
    unquoted = re.split("['\"]|--|/\\*", line.strip(), maxsplit=1)[0]
    first = re.match(r"[A-Za-z]*", unquoted)
    is_clause = first and first[0].lower() in _KEYWORDS
    return bool(_OTHER_SCRIPTS_MARK(unquoted)) and not is_clause and unquoted[0].isalpha()
