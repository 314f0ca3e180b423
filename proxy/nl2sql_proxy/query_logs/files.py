"""Finds the files to learn from, tells their formats, and reads them as a stream."""

import gzip
import io
import logging
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.databases.lexer import TokenRules
from nl2sql_proxy.query_logs import mysql, postgres
from nl2sql_proxy.query_logs.logged import UNREADABLE, Logged, read_sql, without_failures

log = logging.getLogger(__name__)

HEAD_BYTES = 64 * 1024
LONGEST_LINE = 1024 * 1024
_SUFFIXES = {".sql", ".log", ".csv", ".json"}
_GZIP = b"\x1f\x8b"

Reader = Callable[[Iterable[str]], Iterator[Logged]]
_LOGS: Sequence[tuple[Callable[[str], object], Reader]] = (
    (postgres.is_json_log, postgres.read_json_log),
    (postgres.is_csv_log, postgres.read_csv_log),
    (mysql.is_slow_log, mysql.read_slow_log),
    (mysql.is_general_log, mysql.read_general_log),
    (postgres.is_stderr_log, postgres.read_stderr_log),
)


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Returns the files that are named, and of each folder those that look like SQL or logs."""
    files = []
    for path in paths:
        if not path.exists():
            raise BadInput(f"there is no {path}", hint="Check the path.")
        inside = [file for file in sorted(path.rglob("[!.]*")) if file.is_file()]
        found = [file for file in inside if _suffixes(file) & _SUFFIXES] if inside else [path]
        if skipped := sorted({*inside} - {*found}):
            log.warning("skipped for their names: %d files, such as %s", len(skipped), skipped[0])
        if not found or found[0].is_dir():
            raise BadInput(
                f"{path} has no .sql, .log, .csv or .json file", hint="Name the files themselves."
            )
        files += found
    return list(dict.fromkeys(files))


def read_queries(
    file: Path, token_rules: TokenRules, advance: Callable[[int], object]
) -> Iterator[Logged]:
    """Yields a file's statements, and tells `advance` of the bytes that it has got through."""
    try:
        with io.BufferedReader(io.FileIO(file), HEAD_BYTES) as raw:
            is_packed = raw.peek().startswith(_GZIP)
            stream = io.BufferedReader(gzip.GzipFile(fileobj=raw), HEAD_BYTES) if is_packed else raw
            reader = _reader_for(file, stream.peek().decode("utf-8-sig", "replace"))
            # In a log a carriage return belongs to a statement, and must not begin a record.
            text = io.TextIOWrapper(stream, "utf-8-sig", "replace", "\n" if reader else None)
            reader, done = reader or partial(read_sql, token_rules=token_rules), 0
            for number, logged in enumerate(without_failures(reader(_lines(text)))):
                yield logged
                if number % 1000 == 0 and raw.seekable():
                    advance(raw.tell() - done)
                    done = raw.tell()
            advance(file.stat().st_size - done)
    except EOFError:
        yield Logged(UNREADABLE)
    except (OSError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged"
        raise BadInput(f"cannot read {file}: {reason}", hint="Check the file.") from None


def _lines(text: io.TextIOBase) -> Iterator[str]:
    try:
        yield from iter(partial(text.readline, LONGEST_LINE), "")
    except EOFError:  # It is still being packed, or was cut short.
        log.warning("a file that is packed by gzip ends early; what it has so far was read")


def _suffixes(file: Path) -> set[str]:
    """Returns also the .log of a rotated file, such as mysql.log-20310131.gz."""
    return {suffix.lower().partition("-")[0] for suffix in file.suffixes}


def _reader_for(file: Path, head: str) -> Reader | None:
    """Returns the reader of a log, or None for plain SQL."""
    if "\0" in head[:1000]:
        raise BadInput(f"{file} is not text in UTF-8", hint="Save it as UTF-8, or unpack it.")
    if ".sql" in _suffixes(file):
        return None
    return next((reader for matches, reader in _LOGS if matches(head)), None)
