"""SQLite's descriptions of its schema, as a login with a policy sees them."""

from collections.abc import Collection, Mapping

from nl2sql_catalog.errors import NotPermitted
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.lexer import NOTHING, Lexer
from nl2sql_engine.databases.mysql_sqlite.guard import UsedNames
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.policy import PolicySubquery, not_in_policy
from nl2sql_engine.databases.sqlite.rules import SQLITE

SCHEMA_TABLES = ("sqlite_master", "sqlite_schema")
SHOWN_COLUMNS = ("type", "name", "tbl_name")  # A definition would name hidden columns.
_TABLE_INFO = "pragma_table_info"


def schema_subquery(table: TableName, visible: Collection[TableName]) -> PolicySubquery:
    names = ", ".join(SQLITE.literal(each.name) for each in visible)
    return PolicySubquery(
        table, SHOWN_COLUMNS, {}, f"type IN ('table', 'view') AND name IN ({names})"
    )


def describes_tables(uses: UsedNames) -> bool:
    return any(call.name.lower().startswith("pragma_") for call in uses.calls)


def with_visible_columns(sql: str, uses: UsedNames, access: Mapping[TableName, Access]) -> str:
    """Replaces each `pragma_table_info('t')` with a subquery of the columns that may be read."""
    lexer, edits = Lexer(sql, SQLITE.token_rules), []
    for call in (call for call in uses.calls if call.name.lower().startswith("pragma_")):
        tokens = lexer.tokens(call.end)
        _, argument, closing = (next(tokens, NOTHING) for _ in range(3))
        if call.name.lower() != _TABLE_INFO or argument.kind != "string" or closing.key != ")":
            raise NotPermitted(
                f"{call.name} is not permitted in this form for a login with a policy",
                hint=f"Write {_TABLE_INFO}('table').",
            )
        name = lexer.string_value(argument)
        allowed = next((own for t, own in access.items() if t.name.lower() == name.lower()), None)
        if allowed is None:
            raise not_in_policy(name)
        listed = ", ".join(map(SQLITE.literal, sorted(allowed.columns or ())))
        condition = "" if allowed.columns is None else f" WHERE name IN ({listed})"
        source = f"{_TABLE_INFO}({SQLITE.literal(name)})"
        subquery = f"(SELECT cid, name, type, `notnull`, dflt_value, pk FROM {source}{condition})"
        edits.append((call.start, closing.end, subquery))
    return splice(sql, edits)
