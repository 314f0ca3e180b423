"""The tokens that MySQL and SQLite write alike."""

from nl2sql_engine.databases.lexer import LETTER

BACKTICKED = r"`(?:[^`]++|``)*+`"
_WORD_PART = rf"[{LETTER}0-9$]"
# Digits that run into letters are taken for a name, and so get quoted before a server sees them.
NUMBER = rf"""(?: 0x[0-9a-fA-F]++ | 0b[01]++
    | (?: [0-9]++(?:\.[0-9]*+)? | (?<![\w`])\.[0-9]++ )
    (?:[eE][-+]?[0-9]++)? ) (?!{_WORD_PART})"""
WORD = rf"[{LETTER}0-9]{_WORD_PART}*+"
