"""The statements that a guarded login may send without the guard's analysis."""

import re
from collections.abc import Sequence

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.databases.lexer import Token
from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.refusals import no_sql_prepare, tells_of_withheld_rows

_SETTINGS = word_set(
    """autocommit character_set_client character_set_connection character_set_results
    collation_connection div_precision_increment group_concat_max_len innodb_lock_wait_timeout
    interactive_timeout lc_messages lc_time_names lock_wait_timeout max_execution_time
    max_statement_time net_read_timeout net_write_timeout session_track_gtids session_track_schema
    session_track_state_change session_track_system_variables session_track_transaction_info
    sql_auto_is_null sql_big_selects sql_mode sql_notes sql_quote_show_create sql_safe_updates
    sql_select_limit sql_warnings time_zone transaction_isolation transaction_read_only
    tx_isolation tx_read_only wait_timeout"""
)

# These match a statement's outline: its words in lower case, with ' for text and 0 for a number.
_NAME = r"(?:\w+|`)"
_VALUE = rf"(?:(?:- )?(?:{_NAME}|'|@\S+)|_\w+ x ')"
_TABLE = rf"{_NAME}(?: \. {_NAME})?"
_TEST = rf"{_VALUE} (?:=|like) {_VALUE}|{_VALUE} in \( {_VALUE}(?: , {_VALUE})* \)"
_FILTER = (
    rf"(?: (?:from|in) {_TABLE})*(?: like {_VALUE}| where (?:{_TEST})(?: (?:and|or) (?:{_TEST}))*)?"
)
_STEERS_SESSION = re.compile(
    rf"begin( work)?|start transaction[\w ,]*|(commit|rollback)[\w ]*`?|use {_NAME}|kill query 0"
    rf"|(release )?savepoint {_NAME}|set (session )?transaction[\w ,]*|set role [\w`',@ ]+"
    rf"|set (names|charset|character set) {_VALUE}( collate {_VALUE})?"
).fullmatch
_ASSIGNMENT = re.compile(
    rf"(?:(?:session |@@session\.|@@)?(\w+)|@\w+) :?= "
    rf"(?:{_VALUE}|concat \( {_VALUE}(?: , {_VALUE})* \))"
    rf"(?: , |$)|names {_VALUE}(?: collate {_VALUE})?(?: , |$)"
)
_DESCRIBES = re.compile(
    rf"show (full |session |global )?(databases|schemas|tables|columns|fields|variables|collation"
    rf"|character set|charset|engines|grants|warnings|errors){_FILTER}"
    rf"|(describe|desc|explain) (?!select |with |table |analyze ){_TABLE}( {_VALUE})?"
    rf"|show create table {_TABLE}"
).fullmatch
# Drivers send this as they connect, and MariaDB's JDBC 2.7 gives up on it after half a second.
# The guard may need longer than that, above all while the engine starts.
_VARIABLE = rf"@@[\w.]+(?: as {_NAME})?"
_READS_VARIABLES = re.compile(rf"select {_VARIABLE}(?: , {_VARIABLE})*(?: limit 0)?").fullmatch
_MEASURES = re.compile(
    rf"show (session |global )?(status|table status|index|indexes|keys|triggers"
    rf"|(function|procedure) status){_FILTER}|show create (view|database) {_TABLE}"
).fullmatch


def is_command(tokens: Sequence[Token], *, has_policy: bool) -> bool:
    """True for a statement that steers or describes the session, and can read no table's rows."""
    outline = " ".join(map(_outline, tokens))
    first = outline.partition(" ")[0]
    if first in ("prepare", "execute"):
        raise no_sql_prepare()
    if _READS_VARIABLES(outline):
        return True
    if re.search(r"\b(select|with(?! consistent)|values|for)\b", outline):
        return False
    if has_policy and _MEASURES(outline):
        raise tells_of_withheld_rows(f"SHOW {tokens[1].text.upper()}")
    if _STEERS_SESSION(outline) or _DESCRIBES(outline) or _MEASURES(outline):
        return True
    return first == "set" and _only_sets(outline.removeprefix("set "))


def _outline(token: Token) -> str:
    return {"string": "'", "name": "`", "number": "0", "parameter": "0"}.get(
        token.kind, token.text.lower()
    )


def _only_sets(assignments: str) -> bool:
    position = 0
    while position < len(assignments):
        if not (found := _ASSIGNMENT.match(assignments, position)):
            return False
        if found[1] and found[1] not in _SETTINGS:
            raise NotPermitted(
                f"{found[1]} cannot be set on a guarded connection",
                hint="An admin can set it for the whole server.",
            )
        position = found.end()
    return True
