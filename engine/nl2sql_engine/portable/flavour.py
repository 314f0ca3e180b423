"""How MySQL and SQLite differ, as data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nl2sql_catalog.quoting import backticked
from nl2sql_engine.lexer import Grammar, Lexer


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True, eq=False)
class Flavour:
    sqlglot: str
    grammar: Grammar
    """Reads tidied SQL, and SQL from the settings."""
    literal: Callable[[str], str]
    no_limit: str
    """A LIMIT that cuts nothing, but keeps a subquery's order and stops conditions entering it."""
    today: str
    """A query for the date and the time zone."""
    output_settings: str
    """A query for all of a session that shapes a result, and the date."""
    functions: frozenset[str]
    """Each computes from its arguments alone, or reads the clock."""
    table_functions: frozenset[str]
    describing_functions: frozenset[str]
    """Hand-written SQL may also call these."""
    has_dual: bool = False
    reads_table_after_in: bool = False
    """As in `x IN name`."""
    ctes_see_later_ones: bool = False
    """Even without RECURSIVE."""

    def as_table(self, sql: str, columns: Sequence[str], cells: str = "*") -> str:
        """A query over the rows of `sql`, in their order, under these column names as written."""
        keys, depth = set(), 0
        for token in Lexer(sql, self.grammar).tokens():
            depth += {"(": 1, ")": -1}.get(token.key, 0)
            keys |= {token.key} if depth == 0 else set()
        if "order" in keys and not keys & {"limit", "fetch"}:
            sql += f" {self.no_limit}"
        if not columns:
            return sql
        name = f"answer_{sql.lower().count('answer_') + 1}"  # It must capture no table or CTE.
        return f"WITH {name}({', '.join(columns)}) AS ({sql}) SELECT {cells} FROM {name}"


_PLAIN = re.compile("[A-Za-z_][A-Za-z0-9_]*").fullmatch
# Reserved in MySQL, MariaDB or SQLite, and likely enough as a name.
_RESERVED = word_set(
    """add all alter analyze and any as asc autoincrement before between both by call cascade case
    cast change char character check collate column commit condition constraint continue convert
    create cross cube current_date current_time current_timestamp current_user cursor database
    databases dec decimal declare default deferrable delayed delete dense_rank desc describe
    distinct div double drop dual each else empty end escape except exists exit explain false fetch
    first_value float for force foreign from full function generated get grant group grouping
    groups having if ignore in index inner insert int integer intersect interval into is isnull
    join key keys kill lag last_value lateral lead leading leave left like limit linear lines load
    localtime lock long loop manual match mod natural not nothing notnull null numeric of offset on
    option or order out outer over parallel partition precision primary procedure purge qualify
    raise range rank read reads real recursive references regexp release rename repeat replace
    require restrict return returning revoke right rlike row row_number rows schema select
    sensitive separator set show signal some spatial specific sql ssl starting stored system table
    then to trailing transaction trigger true undo union unique unlock unsigned update usage use
    using values virtual when where while window with write xor year_month"""
)


def spell_name(name: str) -> str:
    return name if _PLAIN(name) and name.lower() not in _RESERVED else backticked(name)
