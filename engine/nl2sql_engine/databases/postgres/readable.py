"""Whether a role may read all that some SQL names, judged without its own connection."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.parsing import readings


def is_readable(
    sql: str, tables: Collection[TableName], access: Mapping[TableName, Access]
) -> bool:
    """True if the access covers the SQL. A name that may be a withheld column counts as one."""
    if not all(table in access for table in tables):
        return False
    narrowed = [(t.name.lower(), own) for t in tables if (own := access[t].columns) is not None]
    if not narrowed:
        return True
    query, is_own_dialect = next(readings(sql, "postgres"), (None, False))
    if query is None or not is_own_dialect:
        return False
    return all(
        name in granted for name, among in _columns(query) for t, granted in narrowed if t in among
    )


def _columns(query: exp.Expr) -> Iterator[tuple[str, set[str]]]:
    """Yields each column name, with the tables that it may belong to."""
    tables = [(t.alias_or_name.lower(), t.name.lower()) for t in query.find_all(exp.Table)]
    anywhere = {name for _, name in tables}
    for join in query.find_all(exp.Join):
        yield from ((name.name.lower(), anywhere) for name in join.args.get("using") or ())
    for column in query.find_all(exp.Column):
        if isinstance(column.this, exp.Identifier):
            named = {name for alias, name in tables if alias == column.table.lower()}
            yield column.name if column.this.quoted else column.name.lower(), named or anywhere
