"""Reads a knowledge file and holds it against a database, for the commands that take one."""

import sys
from pathlib import Path

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database, DirectCaller
from nl2sql_proxy.knowledge.check import Checker, Outcome
from nl2sql_proxy.knowledge.file import KnowledgeFile, describe_problem, read_file
from nl2sql_proxy.logs import printable


async def open_checker(database: Database, settings: Settings, caller: DirectCaller) -> Checker:
    async with database.source(settings).open(database.name) as reader:
        tables = await reader.tables()
    dialect = database.dialect(settings)
    session, longest = await dialect.open(caller), settings.limits.question_characters
    return Checker(tables, await session.access(), session, dialect, longest)


async def checked_file(
    file: Path, database: Database, settings: Settings, consequence: str = ""
) -> tuple[KnowledgeFile, Outcome]:
    """Returns a file whose entries all pass. Otherwise it prints each problem, and raises."""
    written = read_file(file)
    async with database.caller(settings) as caller:
        checker = await open_checker(database, settings, caller)
        outcome = await checker.check(written.entries)
        if settings.index.values:
            await _warn_of_filters(checker, outcome)
    misfits = (describe_problem(label, error) for label, error in outcome.problems.items())
    if problems := [*written.problems, *misfits]:
        print(*(printable(f"{file}: {problem}") for problem in problems), sep="\n", file=sys.stderr)
        raise Nl2sqlError(
            f"{len(problems)} of the entries cannot be used{consequence}",
            hint="Correct them. The URL's login must be able to run their SQL.",
        )
    return written, outcome


async def _warn_of_filters(checker: Checker, outcome: Outcome) -> None:
    for entry in outcome.entries:
        if await checker.hides_every_row(entry):
            warning = (
                f"warning: the filter of {checker.table_sql(entry.tables[0])} leaves no row that "
                "the URL's login can see. Check its values."
            )
            print(printable(warning), file=sys.stderr)
