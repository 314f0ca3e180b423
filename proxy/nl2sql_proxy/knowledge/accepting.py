"""Writes one observation that an admin accepts as lines for the knowledge file."""

from dataclasses import replace

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.knowledge.entries import Knowledge
from nl2sql_engine.learning.observation import Observation, Observations
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database
from nl2sql_proxy.knowledge.checked_file import open_checker
from nl2sql_proxy.knowledge.entries import ColumnEntry, TableEntry
from nl2sql_proxy.knowledge.file import as_toml
from nl2sql_proxy.knowledge.proposals import Proposer
from nl2sql_proxy.knowledge.sources.collection import Collection

PROPOSED_KINDS = ("filter", "inherited filter", "join", "label", "measure")
_MERGE = "put the last line there, in place of any with its key."


async def lines_for(
    accepted: Observation,
    observations: Observations,
    in_force: Knowledge,
    database: Database,
    settings: Settings,
) -> str:
    """Returns an entry that has passed the check, under a comment with its evidence."""
    async with database.caller(replace(settings, policy=())) as caller:
        checker = await open_checker(database, settings, caller)
        entry = Proposer(observations, Collection(checker, ())).entry_for(accepted)
        problems = (await checker.check({"": entry})).problems if entry else {}
    if entry is None or problems:
        reason = problems[""].message if problems else "the file has no entry that says the same"
        raise Nl2sqlError(
            f"this observation cannot be written as a rule: {reason}",
            hint="Say it in an instruction, or leave it as an observation.",
            sqlstate="22023",
        )
    lines = [f"# Observed in {accepted.evidence}."]
    column = accepted.finding.names[0][1] if entry.kind == "column" else None
    for known in in_force.by_table.get(accepted.finding.table, ()):
        is_same = known.kind == entry.kind and (column is None or known.columns[0][0] == column)
        if is_same and entry.kind != "join":
            lines.append(f"# The file has this {entry.kind} already: {_MERGE}")
            if isinstance(entry, TableEntry) and entry.filter and known.filters:
                conditions = dict.fromkeys([*known.filters, entry.filter])
                entry = replace(entry, filter=" AND ".join(f"({each})" for each in conditions))
            elif isinstance(entry, ColumnEntry):
                entry = replace(entry, values={**(entry.values or {}), **dict(known.values)})
    return "\n".join([*lines, as_toml([entry]).strip()]) + "\n"
