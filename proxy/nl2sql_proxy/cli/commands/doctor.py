"""`nl2sql doctor` checks the database, the store, the models and the policies."""

import asyncio
import shutil
from argparse import Namespace
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from nl2sql_catalog.databases.postgres.connect import chosen_server
from nl2sql_catalog.errors import Nl2sqlError, OverLimit, Unavailable
from nl2sql_catalog.index.embedding import EndpointEmbedder
from nl2sql_catalog.options import EmbeddingOptions
from nl2sql_catalog.profiling.sampling import lacks_grants
from nl2sql_catalog.schema import Table
from nl2sql_catalog.system.folders import home_folder
from nl2sql_catalog.system.hub import describe_size
from nl2sql_engine.audit.log import try_writing
from nl2sql_engine.generation.plan_examples import read_plan_examples
from nl2sql_engine.model.base import Model, Request
from nl2sql_engine.model.context_size import usable_context
from nl2sql_engine.model.embedded.weights import check_name, find_weights
from nl2sql_engine.options import ONLY_FOR_TRYING, AnswerOptions, ModelOptions
from nl2sql_proxy.assembly import make_model, open_store
from nl2sql_proxy.config.settings import Settings, TlsOptions
from nl2sql_proxy.config.trained_models import adopted_files, is_overridden, with_adopted
from nl2sql_proxy.databases.base import Database, database_at
from nl2sql_proxy.databases.policy_check import check_policies
from nl2sql_proxy.databases.postgres import PostgresDatabase
from nl2sql_proxy.logs import describe, printable
from nl2sql_proxy.protocols.common.tls import load_tls
from nl2sql_proxy.protocols.postgres.handshake import dial

LEAST_FREE_BYTES = 100_000_000
LEAST_CONTEXT = 1000


def run(arguments: Namespace, settings: Settings) -> int:
    database = database_at(arguments.url) if arguments.url else None
    return 0 if asyncio.run(_examine(database, settings)) else 1


async def _examine(database: Database | None, settings: Settings) -> bool:
    healthy = [await _check("store", _store(settings))]
    if healthy[0]:
        healthy.append(await _check("audit", _audit(settings)))
    healthy.append(await _check("disk", _disk()))
    in_use = with_adopted(settings)
    for section in ("model", "fallback", "rewriter", "planner", "teacher", "judge"):
        if (options := getattr(in_use, section)).is_set or section == "model":
            healthy.append(await _check(section, _model(options, section, settings.answer)))
    if settings.embedding.url and settings.embedding.name != "none":
        healthy.append(await _check("embedding", _embedding(settings.embedding)))
    if in_use.planner.paths:
        healthy.append(await _check("past paths", _past_paths(in_use.planner.paths)))
    for file in adopted_files():
        remark = ", which the settings override" if is_overridden(file, settings) else ""
        print(f"trained: {file}{remark}")
    if settings.tls != TlsOptions(generate=settings.tls.generate):
        healthy.append(await _check("tls", _tls(database, settings)))
    if database is None:
        print("database: not checked; give its URL")
        return all(healthy)
    healthy.append(await _check("database", _database(database, settings)))
    if settings.policy and healthy[-1]:
        healthy.append(await _check("policies", _policies(database, settings)))
    return all(healthy)


async def _check(part: str, finding: Awaitable[str]) -> bool:
    try:
        print(f"{part}: ok, {await finding}", flush=True)
    except Nl2sqlError as error:
        print(f"{part}: FAILED, {describe(error)}", flush=True)
        return False
    return True


async def _store(settings: Settings) -> str:
    async with open_store(settings) as store, store.connection() as connection:
        pins = await connection.fetchval(
            "SELECT count(*) FROM nl2sql.pins WHERE retired_at IS NULL"
        )
    return f"{store}; {pins} pinned questions"


async def _audit(settings: Settings) -> str:
    async with open_store(settings) as store:
        await try_writing(store)
    return "the store takes new records"


async def _disk() -> str:
    home = home_folder()
    free = shutil.disk_usage(home).free
    if free < LEAST_FREE_BYTES:
        raise Unavailable(
            f"only {describe_size(free)} is free for {home}",
            hint="Free some room, or set NL2SQL_HOME to a folder on another disk.",
        )
    return f"{describe_size(free)} is free for {home}"


async def _model(options: ModelOptions, section: str, answering: AnswerOptions) -> str:
    model = make_model(options, section)
    advice = f"; {ONLY_FOR_TRYING}" if section == "model" and not options.url else ""
    if not options.url and find_weights(options.name) is None:
        check_name(options.name, section)
        return f"{model}; `nl2sql serve` or the first question downloads it{advice}"
    try:
        async with asyncio.timeout(answering.timeout):
            with suppress(OverLimit):  # Wordy, but alive.
                await model.complete(Request("Reply with only this SQL: SELECT 1"), lambda _: None)
        if options.url and section in ("model", "fallback"):
            return f"{model}; {await _context(model, answering)}"
    except TimeoutError:
        raise Unavailable(
            f"no reply within {answering.timeout:g} seconds", hint="Check the model server's load."
        ) from None
    finally:
        await model.close()
    return f"{model}{advice}"


async def _context(model: Model, answering: AnswerOptions) -> str:
    # Instructions, definitions, examples and looks may take as much again as the schema.
    needed = 2 * (answering.schema_tokens or model.schema_tokens)
    remedy = "Give it a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH=32768)."
    try:
        async with asyncio.timeout(answering.timeout):
            usable = await usable_context(model, needed)
    except TimeoutError:
        return f"but it did not read {needed:,} tokens within [answer] timeout"
    if usable == needed:
        return f"its usable context is at least {needed:,} tokens"
    if usable < LEAST_CONTEXT:
        raise Unavailable(f"its usable context is under {LEAST_CONTEXT:,} tokens", hint=remedy)
    return (
        f"but its usable context is only about {usable:,} tokens, and a question may need "
        f"{needed:,}, so it will be shown fewer tables. {remedy}"
    )


async def _embedding(options: EmbeddingOptions) -> str:
    (vector,) = await EndpointEmbedder(options).embed(["a text"])
    return f"{options.name} gives {len(vector)} dimensions"


async def _past_paths(file: str) -> str:
    return f"of {len(read_plan_examples(Path(file).expanduser()))} questions"


async def _database(database: Database, settings: Settings) -> str:
    async with database.source(settings).open(database.name) as reader:
        tables = await reader.tables()
        if settings.index.values:
            tables = [await reader.sample(table, values_kept=0) for table in tables]
    lines = [f'"{database.name}" at {database.address} has {len(tables)} tables and views', ""]
    if settings.index.values and (gaps := list(_unsampled(tables))):
        lines += [
            "Not sampled (their values are looked up per question, as the caller):",
            *gaps,
            "",
        ]
    lines += database.grants(tables if settings.index.values else [])
    if settings.index.values:
        lacking = sum(map(lacks_grants, tables))
        lines.append(f"The login lacks these grants on {lacking or 'none'} of the tables.")
    lines.append(
        "To check a knowledge file, it must also read each view and column that a rule uses."
    )
    return "\n".join(map(printable, lines))


async def _policies(database: Database, settings: Settings) -> str:
    findings = await check_policies(database, settings)
    listed = "".join(f"\n  {printable(finding.text)}" for finding in findings)
    if any(finding.is_fault for finding in findings):
        raise Nl2sqlError(f"they do not fit {database.name}:{listed}", hint="Correct [[policy]].")
    return f"they fit {database.name}{', but:' if findings else ''}{listed}"


async def _tls(database: Database | None, settings: Settings) -> str:
    tls = load_tls(settings.tls)
    if tls and isinstance(database, PostgresDatabase):
        server = await dial(await chosen_server(database.url))
        theirs = server.tls and server.tls.getpeercert(binary_form=True)
        server.transport.abort()
        if theirs and theirs != tls.certificate:
            return "but the server has another certificate: clients need channel_binding=disable"
    return "the certificate and key belong together"


def _unsampled(tables: Sequence[Table]) -> Iterator[str]:
    for table in tables:
        text = [column for column in table.columns if column.is_text]
        if table.protected:
            reason = "row-level security or a policy" if table.kind == "table" else table.kind
            yield f"  {table.name}: {reason}"
            continue
        if table.unsampled:
            yield f"  {table.name}: {table.unsampled}"
        if denied := [c.name for c in text if not c.readable and not c.personal]:
            yield f"  {table.name} ({', '.join(denied)}): no SELECT privilege"
        if personal := [column.name for column in text if column.personal]:
            yield f"  {table.name} ({', '.join(personal)}): personal data"
