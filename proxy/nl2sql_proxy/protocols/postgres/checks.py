"""Turns the guard's queries, with their answers, into checks that the server can make alone."""

from collections.abc import Iterator, Sequence

from nl2sql_engine.caller import Rows
from nl2sql_proxy.link.verdicts import Check
from nl2sql_proxy.protocols.common.encodings import encode_sql
from nl2sql_proxy.protocols.postgres.messages import NO_PARAMETERS

# There is no such setting, so reading it is an error, and the server skips all that follows.
_FAIL = "SELECT pg_catalog.current_setting('nl2sql must check again')"


def checks_of(queries: Sequence[str], answers: Sequence[Rows], codec: str) -> Iterator[Check]:
    """Yields the checks for queries that ran together. A setting of theirs ends with them."""
    makes_settings = any("set_config" in query for query in queries)
    if makes_settings:
        yield Check(b"SAVEPOINT nl2sql_check", NO_PARAMETERS)
    for query, rows in zip(queries, answers, strict=True):
        if not rows:
            yield Check(encode_sql(f"{_FAIL} FROM ({query}) changed", codec), NO_PARAMETERS)
            continue
        names = [f"c{place}" for place in range(len(rows[0]))]
        cells = ", ".join(["''", *(f"pg_catalog.concat({name})" for name in names)])
        alias = f"nl2sql({', '.join(names)})" if names else "nl2sql"
        sql = f"""{_FAIL} WHERE ARRAY(SELECT ARRAY[{cells}] FROM ({query}) {alias})
            OPERATOR(pg_catalog.<>) $1::pg_catalog.text[]"""
        yield Check(encode_sql(sql, codec), _one_value(encode_sql(_array(rows), codec)))
    if makes_settings:
        yield Check(b"ROLLBACK TO nl2sql_check", NO_PARAMETERS)


def _array(rows: Rows) -> str:
    def quoted(cell: str | None) -> str:
        return '"' + (cell or "").replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join("{" + ",".join(map(quoted, ["", *row])) + "}" for row in rows) + "}"


def _one_value(value: bytes) -> bytes:
    return b"\0\0\0\1" + len(value).to_bytes(4) + value + b"\0\0"
