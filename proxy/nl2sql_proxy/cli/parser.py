"""The commands and flags of `nl2sql`.

They are declared here and not beside each command, so that only the command that runs is imported.
"""

import argparse
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

BASE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Reports wrong usage without the URLs that it quotes, which may hold a password."""
        super().error(re.sub(r"\w+://\S+", "URL", message))


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("must not be empty")
    return text


def _moment(text: str) -> datetime:
    """Reads a time or an age. One without a zone is in this machine's."""
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}
    try:
        if age := re.fullmatch(r"(\d+)([smhd])", text, re.ASCII):
            return datetime.now(UTC) - timedelta(**{units[age[2]]: int(age[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            "must be like 2031-01-31, 2031-01-31T09:30 or 2h"
        ) from None


def _percentage(text: str) -> float:
    """Reads a percentage. It refuses 0.8, which some would mean as 80%."""
    is_number = re.fullmatch(r"\d+(\.\d+)?%?", text, re.ASCII)
    if not (is_number and (1 < float(text.rstrip("%")) <= 100 or text == "0")):
        raise argparse.ArgumentTypeError("must be a percentage above 1, such as 80")
    return float(text.rstrip("%"))


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="nl2sql", description="Ask your database questions in plain language.")
    parser.add_argument("--version", action="version", version=version("nl2sql-proxy"))
    config_help = "the settings file (default: nl2sql.toml, if there is one)"
    parser.add_argument("--config", type=Path, metavar="FILE", help=config_help)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, job: str, *, url: str | None = "required", among: Any = commands) -> Any:
        sub = among.add_parser(name, help=job, description=job)
        sub.add_argument(
            "--config", type=Path, metavar="FILE", default=argparse.SUPPRESS, help=config_help
        )
        if url:
            example = "postgresql://user:password@host/database, mysql://..., or an SQLite file"
            sub.add_argument("url", metavar="URL", nargs={"optional": "?"}.get(url), help=example)
        return sub

    demo = command("demo", "try it on a sample database, then in psql", url=None)
    demo.add_argument("--once", action="store_true", help="exit instead of opening psql")

    serve = command("serve", "run the proxy")
    serve.add_argument("--listen", metavar="HOST:PORT", help="default: 127.0.0.1:6543")
    serve.add_argument("--http", metavar="HOST:PORT", help="serve the console and the API too")
    serve.add_argument("--read-only", action="store_true", help="let clients' own SQL only read")

    ask = command("ask", "answer one question")
    ask.add_argument("question", metavar="QUESTION")
    ask.add_argument("--sql", action="store_true", help="print the SQL instead of running it")
    ask.add_argument("--format", choices=["table", "csv", "json"], default="table")

    command("mcp", "serve an agent over the Model Context Protocol, on stdin and stdout")

    command("index", "read the schema and sample values now")

    search = command("search", "show which tables the model would be shown")
    search.add_argument("questions", metavar="QUESTION", nargs="+")
    search.add_argument("--format", choices=["table", "json"], default="table")

    score = command(
        "eval", "score the engine, or predictions, on questions with gold SQL", url=None
    )
    _add_questions(score)
    score.add_argument("--predictions", type=Path, metavar="FILE", help="score these instead")
    score.add_argument(
        "--knowledge", type=Path, metavar="FILE", help="try this file in place of the one in force"
    )
    score.add_argument("--sample", type=_count, metavar="N", help="default: all")
    score.add_argument(
        "--seed", type=int, default=0, metavar="N", help="of the sample (default: 0)"
    )
    score.add_argument("--format", choices=["table", "json"], default="table")
    score.add_argument("--report", type=Path, metavar="FILE", help="write an HTML report")
    score.add_argument("--compare", type=Path, metavar="FILE", help="an earlier run's JSON")
    score.add_argument(
        "--fail-under",
        type=_percentage,
        default=0,
        metavar="PERCENT",
        help="exit with 1 below this",
    )
    score.add_argument("--judge", action="store_true", help="have the model grade quality too")
    score.add_argument("--fresh", action="store_true", help="ignore the recorded replies")

    audit = command("audit", "show the record of questions", url=None)
    audit.add_argument(
        "id", metavar="ID", nargs="?", help="one record, as pg_stat_activity names it"
    )
    audit.add_argument("--last", type=_count, default=20, metavar="N", help="default: 20")
    audit.add_argument("--login", type=_name, metavar="NAME", help="only this login's")
    when = "a date, a time such as 2031-01-31T09:30, or an age such as 30m, 12h or 7d"
    audit.add_argument("--since", type=_moment, metavar="TIME", help=when)
    audit.add_argument("--until", type=_moment, metavar="TIME", help="likewise; not included")
    audit.add_argument("--failed", action="store_true", help="only those that ended in an error")
    audit.add_argument("--format", choices=["table", "json"], default="table")

    status = command("status", "show what the running proxies are doing", url=None)
    status.add_argument("--format", choices=["table", "json"], default="table")

    _add_learning(command)
    _add_teaching(command)
    _add_training(command)

    extension = command("extension", "put the SQL functions into a database", url=None)
    actions = extension.add_subparsers(dest="action", required=True, metavar="ACTION")
    install = command(
        "install", "install the functions in PostgreSQL, for a running serve", among=actions
    )
    install.add_argument(
        "--service", required=True, metavar="HOST:PORT", help="as the database server reaches it"
    )
    command("uninstall", "remove them", among=actions)

    command("doctor", "check the database, the store and the model", url="optional")
    return parser


def _add_questions(parser: argparse.ArgumentParser) -> None:
    asked = parser.add_mutually_exclusive_group(required=True)
    asked.add_argument("file", metavar="FILE", type=Path, nargs="?", help="JSON lines, JSON or CSV")
    asked.add_argument("--verified", action="store_true", help="take the verified examples")
    parser.add_argument(
        "--databases",
        required=True,
        metavar="PATH|URL",
        help="a SQLite file, a folder of them, or a server's URL",
    )


def _add_training(command: Callable[..., Any]) -> None:
    train = command("train", "train a small model for one step of a strategy", url=None)
    among = train.add_subparsers(dest="role", required=True, metavar="MODEL")
    rewriter = command("rewriter", "to restate questions for `rewrite`", url=None, among=among)
    planner = command("planner", "to split questions for `tree`", url=None, among=among)

    def count(parser: Any, flag: str, default: int, what: str) -> None:
        help = f"{what} (default: {default})"
        parser.add_argument(flag, type=_count, default=default, metavar="N", help=help)

    for parser, sample in ((rewriter, 400), (planner, 100)):
        _add_questions(parser)
        parser.add_argument(
            "--out",
            required=True,
            type=Path,
            metavar="DIR",
            help="a new folder, or that of a run to resume",
        )
        parser.add_argument(
            "--base-model",
            default=BASE_MODEL,
            metavar="MODEL",
            help=f"the model to start from (default: {BASE_MODEL})",
        )
        count(parser, "--sample", sample, "questions to train on")
        count(parser, "--held-out", 50, "questions to decide by")
        count(parser, "--epochs", 3, "passes of supervised training")
        parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
        parser.add_argument(
            "--include-protected", action="store_true", help="learn from protected tables too"
        )
        parser.add_argument("--format", choices=["table", "json"], default="table")
        parser.add_argument("--fresh", action="store_true", help="ignore the recorded replies")
    count(planner, "--plans", 3, "plans to run for each question")
    count(planner, "--rounds", 4, "rounds of PPO in each of the four stages")
    planner.add_argument(
        "--past-paths",
        action="store_true",
        help="train nothing, but keep good and bad plans to show the model",
    )


def _add_learning(command: Callable[..., Any]) -> None:
    learn = command("learn", "learn the company's conventions from the SQL that it runs")
    learn.add_argument(
        "files", metavar="FILE", type=Path, nargs="*", help="SQL, a server's log, or a folder"
    )
    job = learn.add_mutually_exclusive_group()
    job.add_argument(
        "--statistics", action="store_true", help="read pg_stat_statements or performance_schema"
    )
    job.add_argument("--show", nargs="?", const="", metavar="TABLE", help="list what was learnt")
    job.add_argument(
        "--forget", nargs="?", const="all", type=_name, metavar="ID", help="drop one, or else all"
    )


def _add_teaching(command: Callable[..., Any]) -> None:
    def actions_of(parser: Any, *, required: bool = True) -> Any:
        return parser.add_subparsers(dest="action", required=required, metavar="ACTION")

    among = actions_of(command("knowledge", "manage definitions and examples", url=None))
    draft = command("draft", "print a file, made from what is already written down", among=among)
    draft.add_argument(
        "--from",
        dest="sources",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="a dbt project or manifest, an Ossie file, a glossary, or saved reports; repeatable",
    )
    for name, job in {
        "check": "hold a file against the live schema",
        "import": "check a file, and put it in the place of the last",
    }.items():
        command(name, job, among=among).add_argument("file", metavar="FILE", type=Path)
    command("export", "print the file in force, with all published examples", among=among)

    pins = command("pins", "list, show, forget, restore and publish stored answers", url=None)
    among = actions_of(pins, required=False)
    pins.set_defaults(all=False, flagged=False, match="", last=50, format="table")
    unset: dict[str, Any] = {"default": argparse.SUPPRESS}
    listing = command("list", "the latest; this is the default", url=None, among=among)
    for parser in (pins, listing):
        parser.add_argument("--all", action="store_true", help="retired ones too", **unset)
        parser.add_argument("--flagged", action="store_true", help="only flagged pins", **unset)
        parser.add_argument("--match", metavar="TEXT", help="in question, SQL or scope", **unset)
        parser.add_argument("--last", type=_count, metavar="N", help="show N, not 50", **unset)
    of_one = {
        name: command(name, job, url=None, among=among)
        for name, job in {
            "show": "one pin, with the history of its question",
            "forget": "take one out of use, or all of the model's that pass some tests",
            "restore": "put an earlier one back in use, or clear a flag",
            "publish": "give a taught one to all members of a role",
        }.items()
    }
    for name, parser in of_one.items():
        parser.add_argument(
            "id", metavar="ID", type=_count, nargs="?" if name == "forget" else None
        )
    forget = of_one["forget"]
    forget.add_argument("--model", metavar="NAME", help="that this model wrote; '' for unknown")
    forget.add_argument("--table", metavar="NAME", default="", help="that read this table")
    forget.add_argument("--match", metavar="TEXT", help="in question, SQL or scope", **unset)
    forget.add_argument("--dry-run", action="store_true", help="only list them")
    of_one["publish"].add_argument("--url", help="the database, to check the role and the SQL")
    of_one["publish"].add_argument(
        "--role", required=True, type=_name, help="a role or login; public for everyone"
    )
    for parser in (pins, listing, of_one["show"]):
        parser.add_argument("--format", choices=["table", "json"], **unset)

    among = actions_of(command("store", "back up or move pins, knowledge and audit", url=None))
    for name, job in {"export": "write a backup", "import": "add what a backup holds"}.items():
        command(name, job, url=None, among=among).add_argument(
            "file", metavar="FILE", type=Path, nargs="?", help="default: standard output or input"
        )
