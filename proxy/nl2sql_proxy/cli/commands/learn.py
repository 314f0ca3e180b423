"""`nl2sql learn` learns from past queries, and shows or forgets what was learnt."""

import asyncio
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.profiling.sampling import lacks_grants
from nl2sql_catalog.system.background import give_way, progress_bar
from nl2sql_engine.databases.token_rules import TOKEN_RULES
from nl2sql_engine.learning.observation import Observation
from nl2sql_engine.learning.shapes import Shapes
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_proxy.assembly import assemble, open_store
from nl2sql_proxy.cli.output import counted, print_rows
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.config.validation import unknown_name
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.logs import printable
from nl2sql_proxy.query_logs.files import files_in, read_queries
from nl2sql_proxy.query_logs.logged import Logged, statements_in

log = logging.getLogger(__name__)

_OUTCOMES = {
    "report": "reports",
    "look-up": "look-ups and writes",
    "other": "with nothing to learn from",
    "ours": "written by nl2sql",
    "elsewhere": "on other tables or databases",
    "over the limit": "over the limit on distinct statements",
    "withheld": "cut short by the server, or withheld from a login without pg_read_all_stats",
    "unreadable": "could not be read",
}
_KINDS = ("filter", "inherited filter", "join", "label", "measure", "read", "use")


def run(arguments: Namespace, settings: Settings) -> None:
    database = database_at(arguments.url)
    learns = bool(arguments.files or arguments.statistics)
    if learns == (arguments.show is not None or arguments.forget is not None):
        raise BadInput(
            "learn takes files or --statistics, or else --show or --forget",
            hint="For example: nl2sql learn URL postgresql.log",
        )
    if learns:
        give_way()
        asyncio.run(_learn(database, settings, files_in(arguments.files), arguments.statistics))
    else:
        asyncio.run(_show_or_forget(database, settings, arguments))


async def _learn(
    database: Database, settings: Settings, files: Sequence[Path], reads_statistics: bool
) -> None:
    shapes, other_databases = Shapes(database.dialect_name), set[str]()
    async with database.caller(settings) as caller:
        for sql, login in await database.past_queries(caller) if reads_statistics else ():
            if sql is None:
                shapes.set_aside["withheld"] += 1
            else:
                shapes.add(sql, login)
    size = sum(file.stat().st_size for file in files)
    with progress_bar("reading", size, "B", quiet=not files) as advance:
        for file in files:
            logged = read_queries(file, TOKEN_RULES[database.dialect_name], advance)
            if not await _take(logged, shapes, database.name, other_databases):
                log.warning("%s holds no statement", file)
    async with assemble(database, settings, show_progress=True) as engine:
        async with database.caller(settings) as caller:
            learner = await engine.learner(caller)
        catalog = await learner.indexer.current()
        with progress_bar("studying", len(shapes.all), " distinct statements") as advance:
            outcomes = await learner.learn(shapes, advance) + shapes.set_aside
        observations = await engine.observations.current(database.name)
    print(f"read {counted(outcomes.total(), 'statement')}")
    for outcome, words in _OUTCOMES.items():
        if outcomes[outcome] or outcome == "unreadable":
            print(f"{outcomes[outcome]:>11,} {words}")
    for beginning in sorted(shapes.unreadable):
        print(printable(f"{'':11} such as: {beginning}"))
    if not (outcomes["report"] or outcomes["look-up"]):
        others = ", ".join(sorted(other_databases)[:5])
        raise Nl2sqlError(
            f'no statement that was read says anything of "{database.name}"',
            hint=f"The files are of other databases: {others}. The URL must name one of those."
            if others
            else "Give its log with statements in it, or SQL with a semicolon after each.",
        )
    print(f'known of "{database.name}": {_summary(observations.all)}; see --show')
    live = {each.finding.table for each in observations.all}
    if denied := [
        name for name in catalog.tables if name in live and lacks_grants(catalog.tables[name])
    ]:
        log.warning(
            "the login may not sample %s, such as %s, so filters and labels are missing. "
            "Give it the grants that `nl2sql doctor URL` prints, and learn again",
            counted(len(denied), "live table"),
            min(denied),
        )


async def _take(
    statements: Iterable[Logged], shapes: Shapes, database: str, others: set[str]
) -> bool:
    """Adds statements to the shapes, and notes other databases. Returns whether there was any."""
    has_any, token_rules = False, TOKEN_RULES[shapes.dialect]
    for number, logged in enumerate(statements):
        has_any = has_any or bool(logged.sql.strip("; \t\r\n"))
        if logged.database not in ("", database):
            shapes.set_aside["elsewhere"] += bool(logged.sql)
            others.add(logged.database)
        else:
            for sql in statements_in(logged.sql, token_rules):
                shapes.add(sql, logged.login)
        if number % 1000 == 0:
            await asyncio.sleep(0)  # Ctrl-C takes effect only here.
    return has_any


def _summary(observations: Sequence[Observation]) -> str:
    kinds = Counter(each.finding.kind for each in observations)
    live = {each.finding.table for each in observations if each.finding.kind in ("read", "use")}
    parts = [counted(kinds["filter"] + kinds["inherited filter"], "usual filter")]
    parts += [counted(kinds[kind], kind) for kind in ("join", "label", "measure")]
    return ", ".join([*parts, counted(len(live), "live table")])


async def _show_or_forget(database: Database, settings: Settings, arguments: Namespace) -> None:
    async with open_store(settings) as store:
        learnt = ObservationStore(store, database.dialect(settings).source)
        observations = (await learnt.current(database.name)).all
        if arguments.forget == "all":
            await learnt.forget_all(database.name)
            print(f'forgot {counted(len(observations), "observation")} of "{database.name}"')
        elif arguments.forget:
            if all(each.finding.id != arguments.forget for each in observations):
                message = f"there is no observation {arguments.forget}"
                raise BadInput(message, hint="Take its id from nl2sql learn URL --show.")
            await learnt.forget(database.name, arguments.forget)
            print(f"forgot {arguments.forget}, which will not be learnt again")
        elif not observations:
            raise Nl2sqlError(
                f'nothing has been learnt of "{database.name}"',
                hint="Learn some, or use the proxy's home or [store] url, and its [source] name.",
            )
        else:
            _show(observations, arguments.show)


def _show(observations: Sequence[Observation], table: str) -> None:
    def names(each: Observation) -> list[str]:
        return [each.finding.table.name.lower(), str(each.finding.table).lower()]

    if not (shown := [each for each in observations if not table or table.lower() in names(each)]):
        known = sorted({names(each)[0] for each in observations})
        raise unknown_name(f"nothing has been learnt of a table {table}", table, known)
    shown.sort(key=lambda each: (each.finding.table, _KINDS.index(each.finding.kind)))
    rows = [
        (e.finding.id, str(e.finding.table), e.finding.kind, e.evidence, e.wording) for e in shown
    ]
    print_rows(["id", "table", "kind", "evidence", "observation"], rows, pads_last=False)
