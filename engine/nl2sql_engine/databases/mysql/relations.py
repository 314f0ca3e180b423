"""Asks information_schema what the guard and a policy must know of tables and views."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass

from nl2sql_catalog.databases.mysql.source import OWN_ROWS, MysqlSource
from nl2sql_catalog.databases.quoting import mysql_hex, mysql_literal
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.schema import TableName
from nl2sql_engine.caller import Rows
from nl2sql_engine.databases.allowed_functions import is_listed
from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql.rules import MYSQL, SYSTEM_SCHEMAS, WHO_FUNCTIONS
from nl2sql_engine.databases.mysql_sqlite.rules import word_set
from nl2sql_engine.databases.mysql_sqlite.scan import scan
from nl2sql_engine.databases.policy import Policy, PolicySubquery, Relation, not_in_policy
from nl2sql_engine.options import bare_name

Fetch = Callable[[str], Awaitable[Rows]]

_DEFINITION_CATALOGS = word_set(
    """schemata tables columns statistics views key_column_usage table_constraints
    referential_constraints check_constraints routines parameters character_sets collations
    collation_character_set_applicability engines keywords table_privileges column_privileges"""
)
_KNOWN_FUNCTIONS = MYSQL.functions | MYSQL.table_functions | WHO_FUNCTIONS
_SIZES = word_set(
    """table_rows avg_row_length data_length max_data_length index_length data_free auto_increment
    update_time checksum cardinality"""
)


def every_row(query: str) -> str:
    """Adds a LIMIT, since a client's sql_select_limit would cut our catalog queries short."""
    return f"{query} {MYSQL.no_limit}"


def named(wanted: Collection[str] | None, schema: str) -> str:
    """Returns a condition for tables of these names in any schema, or for all of `schema`."""
    if wanted is None:
        return f"table_schema = {mysql_hex(schema)}"
    listed = ", ".join(mysql_hex(name.lower()) for name in sorted(wanted)) or "NULL"
    return f"lower(table_name) IN ({listed})"


async def read_kinds(fetch: Fetch, condition: str) -> dict[TableName, str]:
    """Tells for each whether it is a "table" with its own rows, a "view" or "foreign"."""
    rows = await fetch(
        every_row(
            f"""SELECT table_schema, table_name, CASE WHEN table_type = 'VIEW' THEN 'view'
            WHEN {OWN_ROWS} AND table_type <> 'SEQUENCE' THEN 'table' ELSE 'foreign' END
            FROM information_schema.tables WHERE {condition}"""
        )
    )
    return {TableName(schema, name): kind for schema, name, kind in rows}


async def read_columns(fetch: Fetch, condition: str) -> dict[TableName, dict[str, bool]]:
    """Returns the columns on which the login has a privilege, with whether it may read each."""
    columns: dict[TableName, dict[str, bool]] = defaultdict(dict)
    for schema, table, column, privileges in await fetch(
        every_row(
            f"""SELECT table_schema, table_name, column_name, privileges
            FROM information_schema.columns WHERE {condition} ORDER BY ordinal_position"""
        )
    ):
        columns[TableName(schema, table)][column] = "select" in privileges
    return columns


@dataclass(frozen=True)
class ViewContents:
    """The tables that a view reads, directly or through other views."""

    reaches: frozenset[TableName]
    calls_unknown: bool
    """True if it calls a stored function, or we cannot read it or a view beneath it."""
    shows_unknown: bool
    """True if it reads a catalog or a foreign table."""


async def read_view_contents(
    views: Collection[TableName], catalog_login: MysqlSource, functions: Collection[TableName] = ()
) -> dict[TableName, ViewContents]:
    """Reads views as the URL's login, since callers rarely have SHOW VIEW.

    `functions` are those that an admin has declared safe.
    """
    if not views:
        return {}
    async with catalog_login.open(catalog_login.url.database) as reader:
        fetch = reader.connection.fetch
        return {view: await _contents(view, fetch, functions) for view in views}


async def _contents(
    view: TableName, fetch: Fetch, functions: Collection[TableName]
) -> ViewContents:
    reached: set[TableName] = set()
    waiting, calls_unknown, shows_unknown = [view], False, False
    while waiting:
        if (table := waiting.pop()) in reached:
            continue
        reached.add(table)
        where = f"table_schema = {mysql_hex(table.schema)} AND table_name = {mysql_hex(table.name)}"
        kind = (await read_kinds(fetch, where)).get(table)
        shows_unknown |= kind == "foreign" or table.schema.lower() in SYSTEM_SCHEMAS
        if kind in ("view", None):
            rows = await fetch(
                f"SELECT view_definition FROM information_schema.views WHERE {where}"
            )
            tables = _tables_read(rows[0][0] if rows else "", table.schema, functions)
            calls_unknown |= tables is None
            waiting += tables or ()
    return ViewContents(frozenset(reached), calls_unknown, shows_unknown)


def _tables_read(
    definition: str, schema: str, functions: Collection[TableName]
) -> list[TableName] | None:
    """Returns the tables in a view's definition, or None if it may call unknown code."""
    tokens = list(Lexer(definition or "", MYSQL.token_rules).tokens())
    try:
        found = scan(tokens, MYSQL, hand_written=False)
    except Nl2sqlError:
        return None
    ctes = {table.name for table in found.tables if not table.schema}
    for call in found.calls:
        is_quoted = definition[call.start] == "`"
        is_built_in = not is_quoted and call.name.lower() in _KNOWN_FUNCTIONS
        defines_cte = call.name in ctes and definition[: call.start].endswith(
            ("with ", "recursive ")
        )
        function = TableName(call.schema or schema, call.name.lower())
        is_allowed = function in functions or (is_quoted and is_listed(function, functions))
        if not (is_built_in or defines_cte or is_allowed):
            return None
    tables = [TableName(table.schema, table.name) for table in found.tables if table.schema]
    return tables if tokens else None


def catalog_subquery(
    relation: Relation, policy: Policy, closed: Collection[TableName]
) -> PolicySubquery | None:
    """Returns a system table without sizes, and without what the login may not read."""
    table = relation.name
    if (
        table.schema.lower() != "information_schema"
        or table.name.lower() not in _DEFINITION_CATALOGS
    ):
        raise not_in_policy(table.name)
    columns = {column.lower() for column in relation.columns}
    masks: Mapping[str, str] = dict.fromkeys(columns & _SIZES, "CAST(NULL AS UNSIGNED)")
    conditions = []
    if policy.options.tables is not None and "table_name" in columns:
        conditions.append(named([bare_name(name) for name in policy.options.tables], ""))
    if closed:
        listed = ", ".join(mysql_literal(str(name).lower()) for name in closed)
        conditions.append(f"lower(concat(table_schema, '.', table_name)) NOT IN ({listed})")
    if policy.options.hide and table.name.lower() == "columns":
        hidden = (".".join(column.lower().split(".")[-2:]) for column in policy.options.hide)
        listed = ", ".join(map(mysql_literal, hidden))
        conditions.append(f"lower(concat(table_name, '.', column_name)) NOT IN ({listed})")
    if not (masks or conditions):
        return None
    row_filter = " AND ".join(conditions) or None
    return PolicySubquery(table, list(relation.columns), masks, row_filter, barrier=False)
