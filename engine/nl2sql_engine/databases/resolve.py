"""Prepares a query for study: each column gets its table, and plain subqueries are merged."""

from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.merge_subqueries import merge_subqueries
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext, scopes


def resolved(sql: str, context: QueryContext) -> exp.Expr | None:
    """Returns the query's tree, or None if sqlglot cannot read it. It is never run as an answer."""
    query, is_own = next(readings(sql, context.dialect), (None, False))
    if query is None or not is_own:
        return None
    if context.dialect == "sqlite":
        _read_quoted_values(query, context)
    for scope in scopes(query, context):
        for source in scope.sources:
            if source.table:
                source.node.set("db", exp.to_identifier(source.table.name.schema, quoted=True))

    def fold(name: str) -> str:
        return name if context.dialect == "postgres" else name.lower()

    for name in query.find_all(exp.Identifier):
        name.set("this", fold(name.name) if name.quoted else name.name.lower())
    schema: dict[str, dict[str, object]] = {}
    for table in context.tables:
        columns = {fold(column.name): "unknown" for column in table.columns}
        schema.setdefault(fold(table.name.schema), {})[fold(table.name.name)] = columns
    with suppress(SqlglotError):
        query = qualify(
            query.copy(),
            dialect=f"{context.dialect}, normalization_strategy=case_sensitive",
            schema=MappingSchema(dict(schema), normalize=False),
            quote_identifiers=False,
            validate_qualify_columns=False,
        )
        query = merge_subqueries(query.copy())
    return query


def _read_quoted_values(query: exp.Expr, context: QueryContext) -> None:
    """SQLite takes a name in double quotes for a text if no column has it."""
    names = context.column_names | {alias.alias.lower() for alias in query.find_all(exp.Alias)}
    for column in list(query.find_all(exp.Column)):
        is_quoted = isinstance(column.this, exp.Identifier) and column.this.quoted
        if is_quoted and not column.table and column.name.lower() not in names:
            column.replace(exp.Literal.string(column.name).update_positions(column.this))
