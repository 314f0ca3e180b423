"""Reads the general and the slow log of MySQL and MariaDB."""

import re
from collections.abc import Iterable, Iterator

from cachetools import LRUCache

from nl2sql_engine.databases.parsing import LONGEST_STUDIED
from nl2sql_proxy.query_logs.logged import Logged

MOST_CONNECTIONS = 100_000
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)|\d{6} [ \d]\d:\d\d:\d\d|\t"
_RECORD = rf"(?:{_TIME})\t? *(\d+) ([A-Z][A-Za-z ]{{2,20}})(?:\t|\r?$)"
_GENERAL = re.compile(_RECORD).match
_CONNECT = re.compile(r"(\S*?)@\S* (?:as \S+ )?on (\S*)").match
_USE = re.compile(r"(?i)use\s+`?([^`;\s]+)`?;?\s*").fullmatch
_IS_BANNER = re.compile(r".*, Version: .*started with:|Tcp port: \d|Time\s+Id\s+Command").match
_SLOW_USER = re.compile(r"# User@Host: ([^\[]*)\[").match
_SLOW_SCHEMA = re.compile(r"# .*\bSchema: (\S*)").match

is_general_log = re.compile(rf"(?m)^(?:{_RECORD})").search
is_slow_log = re.compile(r"(?m)^# User@Host: ").search


def read_general_log(lines: Iterable[str]) -> Iterator[Logged]:
    sessions: LRUCache[str, tuple[str, str]] = LRUCache(MOST_CONNECTIONS)
    for connection, command, argument in _records(lines):
        login, database = sessions.get(connection, ("", ""))
        if command in ("Connect", "Change user") and (who := _CONNECT(argument)):
            sessions[connection] = who[1], who[2]
        elif command == "Init DB":
            sessions[connection] = login, argument.strip()
        elif command == "Query" and (use := _USE(argument)):
            sessions[connection] = login, use[1]
        elif command in ("Query", "Execute"):
            yield Logged(argument, login, database)


def _records(lines: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    connection, command, argument = "", "", ""
    for line in lines:
        if found := _GENERAL(line):
            yield connection, command, argument
            connection, command, argument = found[1], found[2], line[found.end() :]
        elif len(argument) <= LONGEST_STUDIED and not _IS_BANNER(line):
            argument += line
    yield connection, command, argument


def read_slow_log(lines: Iterable[str]) -> Iterator[Logged]:
    login, database, sql, is_heading = "", "", "", True
    for line in lines:
        if line.startswith(("# Time: ", "# User@Host: ")) or _IS_BANNER(line):
            yield Logged(sql, login, database)
            sql, is_heading = "", True
            login = user[1] if (user := _SLOW_USER(line)) else login
        elif is_heading and line.startswith(("#", "SET timestamp=")):
            database = schema[1] if (schema := _SLOW_SCHEMA(line)) else database
        elif is_heading and (use := _USE(line)):  # It is written only when it changes.
            database = use[1]
        elif len(sql) <= LONGEST_STUDIED:
            sql, is_heading = sql + line, False
    yield Logged(sql, login, database)
