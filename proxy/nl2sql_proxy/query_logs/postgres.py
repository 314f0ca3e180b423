"""Reads PostgreSQL's logs. The values of bind parameters stand in lines that are not read."""

import csv
import json
import re
from collections.abc import Iterable, Iterator

from nl2sql_engine.databases.parsing import LONGEST_STUDIED
from nl2sql_proxy.query_logs.logged import UNREADABLE, Logged

_SQL_FOLLOWS = r"(?:duration: [\d.]+ ms  )?(?:statement|execute (?!fetch from )[^:]*): "
_MESSAGE = re.compile(_SQL_FOLLOWS).match
# Only the first level in a line counts, since a statement may quote a line of a log.
_LINE = re.compile(rf"(.*?)\b([A-Z]{{3,9}}):  (?:00000: )?({_SQL_FOLLOWS})?").match
_USER_AT_DATABASE = re.compile(r"([\w.$@-]+)@([\w.$-]+)").search
_USER = re.compile(r"\b(?:user|usr|u)=([^,\s\]]+)").search
_DATABASE = re.compile(r"\b(?:database|dbname|db|d)=([^,\s\]]+)").search
_PARTS_OF_ERROR = ("DETAIL", "HINT", "QUERY", "CONTEXT", "LOCATION")
_USER_FIELD, _DATABASE_FIELD, _LEVEL_FIELD, _MESSAGE_FIELD, _FAILED_FIELD = 1, 2, 11, 13, 19

is_stderr_log = re.compile(r"(?m)^.{0,300}?\b(?:LOG|ERROR|FATAL|DETAIL|STATEMENT):  ").search
is_csv_log = re.compile(r'(?m)^"?\d{4}-\d\d-\d\d [\d:.]+ ?[^,\s]*,.*,"?(?:LOG|ERROR)"?,').search
is_json_log = re.compile(r'\s*\{.*"(?:error_severity|message)" ?:').match


def read_stderr_log(lines: Iterable[str]) -> Iterator[Logged]:
    prefix, parts, size, has_failed = "", list[str](), 0, False
    is_after_error = False
    for line in lines:
        if line.startswith("\t"):  # The server continues a message so.
            if parts and size <= LONGEST_STUDIED:
                parts.append(line[1:])
                size += len(line)
            continue
        if parts:
            yield Logged("".join(parts), *_who(prefix), has_failed)
        parts, size = [], 0
        if found := _LINE(line):
            prefix, level = found[1], found[2]
            has_failed = is_after_error and level == "STATEMENT"
            is_after_error = level == "ERROR" or (is_after_error and level in _PARTS_OF_ERROR)
            if has_failed or (level == "LOG" and found[3]):
                parts = [line[found.end() :]]
    if parts:
        yield Logged("".join(parts), *_who(prefix), has_failed)


def _who(prefix: str) -> tuple[str, str]:
    """Returns the login and the database, from the usual forms of log_line_prefix."""
    user, database = _USER(prefix), _DATABASE(prefix)
    if not (user or database) and "@" in prefix and (both := _USER_AT_DATABASE(prefix)):
        return both[1], both[2]
    return user[1] if user else "", database[1] if database else ""


def read_csv_log(lines: Iterable[str]) -> Iterator[Logged]:
    csv.field_size_limit(2**24)
    reader = csv.reader(lines)
    while True:
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error:
            row = [UNREADABLE]
        if len(row) <= _MESSAGE_FIELD:
            yield Logged(UNREADABLE if any(row) else "")
        elif row[_LEVEL_FIELD] == "LOG" and (found := _MESSAGE(message := row[_MESSAGE_FIELD])):
            yield Logged(message[found.end() :], row[_USER_FIELD], row[_DATABASE_FIELD])
        elif row[_LEVEL_FIELD] == "ERROR" and len(row) > _FAILED_FIELD:
            who = row[_USER_FIELD], row[_DATABASE_FIELD]
            yield Logged(row[_FAILED_FIELD], *who, has_failed=True)


def read_json_log(lines: Iterable[str]) -> Iterator[Logged]:
    for line in filter(str.strip, lines):
        try:
            record = json.loads(line)
            found = _MESSAGE(message := record.get("message") or "")
        except (AttributeError, RecursionError, TypeError, ValueError):
            yield Logged(UNREADABLE)
            continue
        login, database = (str(record.get(key) or "") for key in ("user", "dbname"))
        level = record.get("error_severity", "LOG")
        if found and level == "LOG":
            yield Logged(message[found.end() :], login, database)
        elif level == "ERROR":
            yield Logged(str(record.get("statement")), login, database, has_failed=True)
