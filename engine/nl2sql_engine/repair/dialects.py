"""Repairs of SQL that was written for another database."""

import re
from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp

from nl2sql_engine.repair.scope import Known, scopes

_DIALECTS = ("mysql", "sqlite", "postgres", "tsql")
_FOREIGN_WORDS = re.compile(r"::|\b(?:ilike|ifnull|nvl|iif|if|len|group_concat|string_agg)\b")
_WORD = re.compile(r"\w+")
_CHANGED_FOR_SQLITE = {"mod", "numeric", "decimal", "boolean", "date", "datetime", "string"}
_DATE_PARTS = {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"}
_SAFE_TO_TRANSLATE = (
    *(exp.Coalesce, exp.If, exp.GroupConcat, exp.Length, exp.CurrentTimestamp, exp.CurrentDate),
    *(exp.TimeToStr, exp.Year, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.StrPosition),
)


def readings(sql: str, dialect: str) -> Iterator[tuple[exp.Expr, bool]]:
    """The query as each dialect reads it, its own first, with whether that is its own."""
    has_both_quotes = "`" in sql and '"' in sql  # MySQL would take one kind for text.
    for reader in dict.fromkeys([dialect, *_DIALECTS[has_both_quotes:]]):
        with suppress(sqlglot.errors.SqlglotError, RecursionError, ValueError):
            query, *others = filter(None, sqlglot.parse(sql, reader))
            if isinstance(query, exp.Query) and not others and _is_whole(query):
                yield query, reader == dialect


def reprints_faithfully(sql: str, query: exp.Expr, dialect: str) -> bool:
    """What a backslash means depends on the session. For SQLite, sqlglot swaps types and more."""
    lost = set(_WORD.findall(sql.lower())) - set(_WORD.findall(query.sql(dialect).lower()))
    return "\\" not in sql and not (dialect == "sqlite" and lost & _CHANGED_FOR_SQLITE)


def has_foreign_words(sql: str, query: exp.Expr, dialect: str) -> bool:
    """Those that sqlglot reads in any dialect, and prints in its own."""
    printed = query.sql(dialect).lower()
    return any(word not in printed for word in _FOREIGN_WORDS.findall(sql.lower()))


def _is_whole(query: exp.Expr) -> bool:
    """sqlglot also reads SQL that breaks off, which must not come to run."""
    has_gap = any(not any(clause.args.values()) for clause in query.find_all(exp.Group))
    return not has_gap and all(
        select.expressions and (select.args.get("from_") or not select.args.get("joins"))
        for select in query.find_all(exp.Select)
    )


def translate_functions(query: exp.Expr, known: Known) -> None:
    for call in list(query.find_all(exp.Anonymous)):
        if known.dialect == "sqlite" and call.name.lower() in ("now", "getdate"):
            call.replace(exp.CurrentTimestamp())
            continue
        for reader in _DIALECTS:
            with suppress(sqlglot.errors.SqlglotError):
                other = sqlglot.parse_one(call.sql(known.dialect), reader)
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
        if known.dialect == "sqlite" and part in _DATE_PARTS:
            text = exp.Anonymous(
                this="strftime", expressions=[exp.Literal.string(_DATE_PARTS[part]), moment]
            )
            node.replace(exp.cast(text, "int"))
        elif known.dialect == "postgres" and not is_extract:
            node.replace(exp.Extract(this=exp.var(part.upper()), expression=moment))


def translate_quotes(query: exp.Expr, known: Known) -> None:
    """A value in double quotes, and MySQL's reading of `||` between texts as OR."""
    for scope in scopes(query, known):
        for column in scope.columns():
            test = column.parent
            is_value = isinstance(test, exp.Predicate) and test.this is not column
            is_quoted = column.this.quoted and not column.table
            is_name = column.name.lower() in known.column_names or not scope.is_unresolved(column)
            if is_value and is_quoted and not is_name and _is_a_value(column.name, known):
                column.replace(exp.Literal.string(column.name))
    for chain in list(query.find_all(exp.Or)) if known.dialect == "mysql" else ():
        parts = list(chain.flatten())
        has_text = any(part.is_string for part in parts)
        has_test = any(isinstance(part, exp.Predicate) for part in parts)
        if has_text and not (has_test or isinstance(chain.parent, exp.Or)):
            chain.replace(exp.Concat(expressions=parts))


def _is_a_value(text: str, known: Known) -> bool:
    is_stored = any(text in column.values for table in known.tables for column in table.columns)
    return is_stored or (known.is_said(text) and "_" not in text)
