"""The SQL that takes a question's place on PostgreSQL."""

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_engine.caller import Answer
from nl2sql_proxy.statements.statement import Cursor, Form, Placeholder


def in_cursor(cursor: Cursor | None, query: str) -> str:
    if cursor is None:
        return query
    # Fetches, and the commit of a cursor WITH HOLD, would run the query outside the read-only
    # savepoint. In this form it runs to its end inside, and they read what it stored.
    kind = "BINARY SCROLL CURSOR" if cursor.binary else "SCROLL CURSOR"
    hold = " WITH HOLD" if cursor.hold else ""
    return (
        f"DECLARE {cursor.name} {kind}{hold} FOR "
        f"WITH nl2sql_rows AS MATERIALIZED ({query}) SELECT * FROM nl2sql_rows"
    )


def _text(text: str) -> str:
    return f"{literal(text)}::pg_catalog.text"


def substitute(placeholder: Placeholder, answer: Answer) -> str:
    # Like any function of one value, ours name their column after their alias.
    column = placeholder.alias or placeholder.form.value
    match placeholder.form:
        case Form.ASK:
            return answer.sql
        case Form.EXPLAIN:
            rows = (f"({_text(item)}, {_text(text)})" for item, text in answer.explanation.items())
            return f"SELECT * FROM (VALUES {', '.join(rows)}) AS explanation(item, detail)"
        case Form.SQL | Form.COMMAND:
            query = f"SELECT {_text(answer.sql)} AS {column}"
        case Form.JSON:
            query = (
                f"SELECT pg_catalog.row_to_json(answer.*) AS {column} FROM ({answer.sql}) answer"
            )
        case Form.ROWS:
            query = answer.sql
    if placeholder.alias is None:
        return f"({query})"
    names = ", ".join(name for name, _ in placeholder.columns)
    if placeholder.has_column_types:
        casts = ", ".join(f"CAST({name} AS {kind})" for name, kind in placeholder.columns)
        # The empty branch makes the server refuse a list that would drop columns.
        nulls = ", ".join("NULL" for _ in placeholder.columns)
        query = f"SELECT {casts} FROM (({query}) UNION ALL SELECT {nulls} WHERE false) q({names})"
    return f"({query}) AS {placeholder.alias}" + (f"({names})" if names else "")
