"""Groups statements that differ only in their constants, so that each group is parsed once."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from textwrap import shorten

from nl2sql_catalog.schema import digest
from nl2sql_engine.databases.lexer import ESCAPED_STRING, PLAIN_STRING
from nl2sql_engine.databases.parsing import LONGEST_STUDIED

MOST_SHAPES = 20_000
MOST_SHAPES_A_LOGIN = 5000
MOST_CHARACTERS = 40_000_000
UNREADABLE_SHOWN = 3
PARAMETER = "'?'"
"""What stands for a bind parameter, or for a constant that changes from run to run."""

_BLANKS = r"(?:\s++|--[^\n]*+|/\*.*?\*/)*+"
_NAME = r"""(?:[\w$]++|"[^"]++"|`[^`]++`)"""
_OPENING = re.compile(
    rf"""{_BLANKS}(?: (?P<query>[(\s]*+(?:select|with)\b)
    | (?:(?:insert|replace)\s+(?:\w+\s+){{0,2}}?into|update|delete\s+from)\s+(?:only\s+)?
      (?P<written>{_NAME}(?:\.{_NAME})?)
    | (?P<other>[a-z]++|(?=;)|\Z) )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
).match
_OTHER_STATEMENTS = frozenset(
    """abort alter analyze attach begin call checkpoint close cluster comment commit copy create
    deallocate declare delete desc describe detach discard do drop end execute explain fetch flush
    grant insert kill listen load lock merge move notify optimize pragma prepare refresh reindex
    release rename replace reset revoke rollback savepoint set show start table truncate unlisten
    unlock update use vacuum values xa""".split()  # noqa: SIM905
)
# A server's statistics write these in other ways than the statement had them.
_RESPELLED = re.compile(
    r"\b(as|distinct(row)?|true|false|cur(rent_)?date|now|current_timestamp|substr(ing)?)\b|sql_tsi_"
)


@dataclass
class Shape:
    """The statements of one login that are the same but for their constants."""

    login: str
    texts: tuple[str, ...]
    constants: list[str]
    """What follows each of `texts`. It is PARAMETER where two statements differed."""
    is_write: bool = False
    statements: int = 0
    is_new: bool = True
    """True if it has changed since it was last studied."""

    @property
    def sql(self) -> str:
        def written(constant: str) -> str:
            if constant.startswith(("--", "/*", "#")):
                return " "
            return PARAMETER if constant.startswith(("$", "?", ":", "...")) else constant

        return "".join(
            text + written(c) for text, c in zip(self.texts, self.constants, strict=True)
        )

    @property
    def id(self) -> str:
        """A name that is the same in each run. A statement with bind parameters has its own."""
        has_binds = any(constant.startswith(("$", "?", ":")) for constant in self.constants)
        tokens = re.findall(r"\w+|[^\w\s\"`;]", " ".join(self.texts).lower())
        return digest([self.is_write, has_binds, tokens])


@dataclass
class Shapes:
    """A bounded collection of shapes, with counts of the statements that were set aside."""

    dialect: str
    all: dict[tuple[str, bool, tuple[str, ...]], Shape] = field(default_factory=dict)
    set_aside: Counter[str] = field(default_factory=Counter)
    unreadable: set[str] = field(default_factory=set)
    """The beginnings of a few statements that could not be read."""
    _per_login: Counter[str] = field(default_factory=Counter)
    _characters: int = 0

    def add(self, sql: str, login: str) -> None:
        opening = _OPENING(sql)
        if opening and opening["written"]:
            self._add_shape(f"SELECT * FROM {opening['written']}", login, is_write=True)
        elif opening and not opening["query"]:
            if (verb := opening["other"].lower()) in _OTHER_STATEMENTS:
                self.set_aside["other"] += 1
            elif verb:
                self._set_aside_unreadable(sql)
        elif "nl2sql" in sql or "NL2SQL" in sql:
            self.set_aside["ours"] += 1
        elif not opening or len(sql) > LONGEST_STUDIED:
            self._set_aside_unreadable(sql)
        else:
            self._add_shape(sql, login, is_write=False)

    def note_unreadable(self, sql: str) -> None:
        if len(self.unreadable) < UNREADABLE_SHOWN:
            self.unreadable.add(shorten(sql[:1000], 100))

    def _set_aside_unreadable(self, sql: str) -> None:
        self.set_aside["unreadable"] += 1
        self.note_unreadable(sql)

    def _add_shape(self, sql: str, login: str, *, is_write: bool) -> None:
        texts, constants = zip(*_pieces(self.dialect).findall(sql), strict=True)
        if (shape := self.all.get((login, is_write, texts))) is None:
            is_full = len(self.all) >= MOST_SHAPES or self._characters > MOST_CHARACTERS
            if is_full or self._per_login[login] >= MOST_SHAPES_A_LOGIN:
                self.set_aside["over the limit"] += 1
                return
            shape = self.all[login, is_write, texts] = Shape(login, texts, [*constants], is_write)
            self._per_login[login] += 1
            self._characters += len(sql)
        shape.statements += 1
        for place, (known, constant) in enumerate(zip(shape.constants, constants, strict=True)):
            if known not in (constant, PARAMETER) and not known.startswith(("--", "/*", "#")):
                shape.constants[place], shape.is_new = PARAMETER, True


def words_of(sql: str, dialect: str) -> str:
    """Returns a name for a query that is also that of its entry in the server's statistics."""
    text = " ".join(text for text, _ in _pieces(dialect).findall(sql))
    return digest(re.findall(r"\w+", _RESPELLED.sub("", text.lower())))


@cache
def _pieces(dialect: str) -> re.Pattern[str]:
    """Matches some text, and then the comment or the run of constants that follows it."""
    string = rf"[eE]{ESCAPED_STRING}|{PLAIN_STRING}"
    parameter, quoted, comment = r"\$\d++", r'"[^"]*+"', r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
    if dialect != "postgres":
        parameter, quoted = r"\$\d++|\?\d*+|(?<!:):\w++|\.\.\.", rf"{quoted}|`[^`]*+`"
    if dialect == "mysql":
        string = ESCAPED_STRING + "|" + ESCAPED_STRING.replace("'", '"')
        quoted, comment = r"`[^`]*+`", rf"{comment}|\#[^\n]*+"
    constant = rf"(?:{string}|\d++(?:\.\d++)?(?!\w)|{parameter})"
    word, other = r"(?![eE]')[^\W\d][\w$]*+", rf"(?!{constant}|{comment})(?:\w++|.)"
    plain = rf"""[^\w'"`$?:.\#/-]++|{quoted}|{word}|{other}"""
    return re.compile(
        rf"((?:{plain})*+)({comment}|{constant}(?:\s*+,\s*+{constant})*+|\Z)", re.DOTALL
    )
