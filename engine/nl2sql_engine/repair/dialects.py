"""Fixes of SQL that was written for another database."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import exp

from nl2sql_engine.databases.parsing import DIALECTS
from nl2sql_engine.databases.select_scope import QueryContext, scopes
from nl2sql_engine.repair.fix import on_a_copy

_FOREIGN_WORDS = re.compile(r"::|\b(?:ilike|ifnull|nvl|iif|if|len|group_concat|string_agg)\b")
_WORD = re.compile(r"\w+")
_CHANGED_FOR_SQLITE = {"mod", "numeric", "decimal", "boolean", "date", "datetime", "string"}
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"}
_SAFE_TO_TRANSLATE = (
    exp.Coalesce,
    exp.If,
    exp.GroupConcat,
    exp.Length,
    exp.CurrentTimestamp,
    exp.CurrentDate,
    exp.TimeToStr,
    exp.Year,
    exp.Month,
    exp.Day,
    exp.Hour,
    exp.Minute,
    exp.StrPosition,
)


def reprints_faithfully(sql: str, query: exp.Expr, dialect: str) -> bool:
    """What a backslash means depends on the session. For SQLite, sqlglot swaps types and more."""
    lost = set(_WORD.findall(sql.lower())) - set(_WORD.findall(query.sql(dialect).lower()))
    return "\\" not in sql and not (dialect == "sqlite" and lost & _CHANGED_FOR_SQLITE)


def has_foreign_words(sql: str, query: exp.Expr, dialect: str) -> bool:
    """Those that sqlglot reads in any dialect, and prints in its own."""
    printed = query.sql(dialect).lower()
    return any(word not in printed for word in _FOREIGN_WORDS.findall(sql.lower()))


@on_a_copy
def translate_functions(query: exp.Expr, context: QueryContext) -> None:
    for call in list(query.find_all(exp.Anonymous)):
        if context.dialect == "sqlite" and call.name.lower() in ("now", "getdate"):
            call.replace(exp.CurrentTimestamp())
            continue
        for reader in DIALECTS:
            with suppress(sqlglot.errors.SqlglotError):
                other = sqlglot.parse_one(call.sql(context.dialect), reader)
                if isinstance(other, _SAFE_TO_TRANSLATE) and call.name.lower() != "now":
                    call.replace(other)
                    break
    for node in list(
        query.find_all(exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.Extract)
    ):
        is_extract = isinstance(node, exp.Extract)
        part = node.name.lower() if is_extract else node.key
        moment = node.expression if is_extract else node.this
        moment = moment.this if isinstance(moment, exp.TsOrDsToDate) else moment
        if context.dialect == "sqlite" and part in _DATE_PARTS:
            text = exp.Anonymous(
                this="strftime", expressions=[exp.Literal.string(_DATE_PARTS[part]), moment]
            )
            node.replace(exp.cast(text, "int"))
        elif context.dialect == "postgres" and not is_extract:
            node.replace(exp.Extract(this=exp.var(part.upper()), expression=moment))


@on_a_copy
def translate_quotes(query: exp.Expr, context: QueryContext) -> None:
    """A value in double quotes, and MySQL's reading of `||` between texts as OR."""
    for scope in scopes(query, context):
        for column in scope.columns():
            test = column.parent
            is_value = isinstance(test, exp.Predicate) and test.this is not column
            is_quoted = column.this.quoted and not column.table
            is_name = column.name.lower() in context.column_names or not scope.is_unresolved(column)
            if is_value and is_quoted and not is_name and _is_a_value(column.name, context):
                column.replace(exp.Literal.string(column.name))
    if context.dialect == "mysql":
        for chain in list(query.find_all(exp.Or)):
            parts = list(chain.flatten())
            has_text = any(part.is_string for part in parts)
            has_test = any(isinstance(part, exp.Predicate) for part in parts)
            if has_text and not (has_test or isinstance(chain.parent, exp.Or)):
                chain.replace(exp.Concat(expressions=parts))


def _is_a_value(text: str, context: QueryContext) -> bool:
    is_stored = any(text in column.values for table in context.tables for column in table.columns)
    return is_stored or (context.is_said(text) and "_" not in text)


@on_a_copy
def round_floats(query: exp.Expr, context: QueryContext) -> None:
    """PostgreSQL rounds only a numeric to a number of places."""
    if context.dialect != "postgres":
        return
    for scope in scopes(query, context):
        for call in scope.own(exp.Round):
            types = [c.type for c in map(scope.definition, call.this.find_all(exp.Column)) if c]
            types += [cast.to.sql("postgres") for cast in call.this.find_all(exp.Cast)]
            has_float = re.search("(?i)real|doub|floa", " ".join(types))
            is_numeric = isinstance(call.this, exp.Cast) and call.this.is_type("decimal")
            if call.args.get("decimals") and has_float and not is_numeric:
                call.set("this", exp.cast(call.this, "decimal"))
