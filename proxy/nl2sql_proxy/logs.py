"""Messages for whoever runs nl2sql. They go to stderr and hold no question, SQL or row."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime

from nl2sql_catalog.errors import Nl2sqlError, OverLimit

log = logging.getLogger(__name__)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        }
        return json.dumps(line | getattr(record, "fields", {}))


def start_logging(format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        _JsonLines() if format == "json" else logging.Formatter("nl2sql: %(message)s")
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("nl2sql_catalog", "nl2sql_engine", "nl2sql_lab", "nl2sql_proxy"):
        logging.getLogger(package).setLevel(logging.INFO)


def printable(text: str) -> str:
    """Escapes control characters, so that stored text cannot steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def describe(error: Nl2sqlError) -> str:
    return f"{error.message}\n  hint: {error.hint}" if error.hint else error.message


def for_user(error: Exception, work: str) -> Nl2sqlError:
    """Returns the error to show. A bug is logged without its message, which may quote data."""
    if isinstance(error, Nl2sqlError):
        return error
    if isinstance(error, RecursionError):
        return OverLimit("the SQL is too deeply nested to be checked", hint="Simplify it.")
    where = "".join(traceback.format_tb(error.__traceback__))
    log.error("%s failed with %s:\n%s", work, type(error).__name__, where)
    return Nl2sqlError("internal error in nl2sql", hint="The proxy's log says where.")
