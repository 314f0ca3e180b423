"""What SQL for SQLite may be built from. Whatever is not listed here is refused."""

from nl2sql_catalog.databases.quoting import sqlite_literal
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules, word_set
from nl2sql_engine.databases.sqlite.tokens import SQLITE as TOKEN_RULES

SQLITE = SqlRules(
    sqlglot="sqlite",
    token_rules=TOKEN_RULES,
    literal=sqlite_literal,
    today="SELECT date('now'), 'UTC'",
    output_settings="SELECT date('now')",
    no_limit="LIMIT -1 OFFSET 0",
    functions=word_set(
        """count sum total avg min max group_concat string_agg json_group_array json_group_object
        row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value
        nth_value

        iif if ifnull nullif coalesce cast typeof decimal numeric varchar

        abs acos asin atan atan2 ceil ceiling cos degrees exp floor ln log log10 log2 mod pi pow
        power radians random round sign sin sqrt tan trunc acosh asinh atanh cosh sinh tanh

        char concat concat_ws format glob hex instr length lower ltrim octet_length printf quote
        replace rtrim soundex substr substring trim unhex unicode upper match bm25 highlight snippet

        date datetime julianday strftime time timediff unixepoch

        json json_array json_array_length json_extract json_object json_quote json_type
        json_valid json_error_position json_insert json_patch json_pretty json_remove json_replace
        json_set"""
    ),
    reads_table_after_in=True,
    ctes_see_later_ones=True,
    table_functions=word_set("json_each json_tree pragma_table_info pragma_foreign_key_list"),
    catalogs="sqlite_master and pragma_table_info('table')",
    describing_functions=word_set("sqlite_version"),
)
