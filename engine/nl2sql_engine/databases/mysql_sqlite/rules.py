"""How MySQL and SQLite differ, as data."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_engine.databases.lexer import Lexer, TokenRules


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True, eq=False)
class SqlRules:
    """The tokens, functions and queries in which MySQL and SQLite differ."""

    sqlglot: str
    token_rules: TokenRules
    """The rules for normalised SQL, and for SQL from the settings."""
    literal: Callable[[str], str]
    no_limit: str
    """A LIMIT that cuts nothing, but keeps a subquery's order and stops conditions entering it."""
    today: str
    """A query for the date and the time zone."""
    output_settings: str
    """A query for all of a session that shapes a result, and the date."""
    functions: frozenset[str]
    """The allowed functions. Each computes from its arguments alone, or reads the clock."""
    table_functions: frozenset[str]
    describing_functions: frozenset[str]
    """The further functions that hand-written SQL may call."""
    catalogs: str
    """The catalogs that answer questions about the schema, as a prompt or a hint names them."""
    has_dual: bool = False
    reads_table_after_in: bool = False
    """True if `x IN name` reads the table of that name."""
    ctes_see_later_ones: bool = False
    """True if a CTE can refer to a later one even without RECURSIVE."""

    def as_table(self, sql: str, columns: Sequence[str], cells: str = "*") -> str:
        """Returns a query over the rows of `sql`, in their order, under these column names."""
        keys, depth = set(), 0
        for token in Lexer(sql, self.token_rules).tokens():
            depth += {"(": 1, ")": -1}.get(token.key, 0)
            keys |= {token.key} if depth == 0 else set()
        if "order" in keys and not keys & {"limit", "fetch"}:
            sql += f" {self.no_limit}"
        if not columns:
            return sql
        # It must capture no table or CTE. By "nl2sql" we know our own SQL in a server's log.
        name = f"nl2sql_rows_{sql.lower().count('nl2sql_rows_') + 1}"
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
