"""The `nl2sql` command. Results go to stdout, and everything else to stderr."""

import importlib
import io
import os
import signal
import sys

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_proxy.cli.parser import build_parser
from nl2sql_proxy.config.settings import load_settings
from nl2sql_proxy.logs import describe, start_logging

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


def main() -> int:
    """Runs the command that the arguments name, and returns its exit status."""
    arguments = build_parser().parse_args()
    start_logging()
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a stored character.
        sys.stdout.reconfigure(errors="backslashreplace")
    for number in (signal.SIGTERM, signal.SIGHUP):  # Dying at once would leave servers running.
        if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup.
            signal.signal(number, signal.default_int_handler)
    try:
        settings = load_settings(arguments.config)
        start_logging(settings.log.format)
        command = importlib.import_module(f"nl2sql_proxy.cli.commands.{arguments.command}")
        status: int | None = command.run(arguments, settings)
        sys.stdout.flush()
    except Nl2sqlError as error:
        print(f"nl2sql: error: {describe(error)}", file=sys.stderr)
        return WRONG_USAGE if isinstance(error, BadInput) else FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # As in `nl2sql ask ... | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return status or 0
