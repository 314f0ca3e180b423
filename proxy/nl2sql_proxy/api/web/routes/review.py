"""The console's queue of what needs an admin's attention, and its page on knowledge."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path
from pydantic import Field

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_engine.caller import Scope
from nl2sql_engine.knowledge.entries import KnowledgeEntry
from nl2sql_engine.memory.broken_pins import BROKEN
from nl2sql_engine.memory.decisions import Decisions
from nl2sql_engine.memory.pins import EVERYONE, Pin
from nl2sql_engine.memory.review_queue import Reason, waiting_pins
from nl2sql_engine.question import clean_question
from nl2sql_proxy.api.web.bodies import Body, Limit, Match, Offset
from nl2sql_proxy.api.web.context import Admin, RequestContext
from nl2sql_proxy.api.web.routes.admin import ROLE, pin_admin_of
from nl2sql_proxy.knowledge.accepting import PROPOSED_KINDS, lines_for
from nl2sql_proxy.publishing import members_of

router = APIRouter(prefix="/v1/console/admin", include_in_schema=False)


class Deciding(Body):
    """A decision on a pin, or else the right SQL for a question in a database."""

    action: Literal["approve", "reject", "publish"]
    pin: int = Field(0, ge=0, lt=2**63)
    database: str = Field("", pattern=r"^[^\x00]*$")
    question: str = ""
    sql: str | None = Field(None, description="In place of the pin's own.")
    role: str = Field(EVERYONE, pattern=ROLE)


def _decisions(context: RequestContext) -> Decisions:
    state = context.app_state
    return Decisions(state.store, state.source, pin_admin_of(context).admin)


@router.get("/queue")
async def queue(
    context: Admin, reason: Reason | None = None, limit: Limit = 20, offset: Offset = 0
) -> dict[str, Any]:
    state = context.app_state
    counts, pins = await waiting_pins(state.store, state.source, reason, limit, offset)
    return {"counts": counts, "pins": pins}


@router.post("/decisions")
async def decide(deciding: Deciding, context: Admin) -> dict[str, Any]:
    state, decisions, pin_admin = context.app_state, _decisions(context), pin_admin_of(context)
    scope, old = Scope(state.source, deciding.database), None
    if deciding.pin:
        scope, old = await pin_admin.pin(deciding.pin)
    elif deciding.action != "publish" or not (deciding.database and deciding.sql):
        raise BadInput("this decision needs a pin", hint="Or publish SQL for a question.")
    if old and deciding.action == "reject":
        return {"id": (await decisions.reject(scope, old)).id, "warnings": []}
    corrected = await _corrected(deciding, scope, old, context)
    if old and deciding.action == "approve":
        return {"id": (await decisions.approve(scope, old, corrected)).id, "warnings": []}
    new = corrected or old
    assert new
    database, role = state.database.with_database(scope.database), deciding.role
    members = await members_of(role, database, state.settings)
    if members == []:
        raise BadInput(f"no login is or has the role {role}", hint="Its letter case counts.")
    decision = await decisions.publish(scope, new, role, old)
    assert decision.pin
    similar = await pin_admin.flag_similar(decision.pin, members or ())
    warnings = [f"Similar pins with other SQL were flagged: {len(similar)}."] if similar else []
    return {"id": decision.id, "warnings": warnings}


async def _corrected(
    deciding: Deciding, scope: Scope, old: Pin | None, context: RequestContext
) -> Pin | None:
    """Checks new SQL as the admin's own login. So too the SQL of a pin that was broken."""
    sql = deciding.sql
    if old and sql in (None, old.sql):
        if BROKEN not in old.flag:
            return None
        sql = old.sql
    state = context.app_state
    longest = state.settings.limits.question_characters
    question, teacher = old.question if old else deciding.question, state.engine.teacher
    return await context.in_database(scope.database).connected(
        lambda runner: teacher.example(clean_question(question, longest), sql or "", runner.caller)
    )


@router.post("/decisions/{id}/undo", status_code=204)
async def undo(id: Annotated[int, Path(ge=1, lt=2**63)], context: Admin) -> None:
    await _decisions(context).undo(id)


@router.get("/knowledge")
async def knowledge(context: Admin, database: Match) -> dict[str, Any]:
    engine = context.app_state.engine
    entries = (await engine.knowledge_store.current(database)).entries
    observations = [
        {
            "id": each.finding.id,
            "kind": each.finding.kind,
            "table": str(each.finding.table),
            "text": each.wording,
            "evidence": each.evidence,
        }
        for each in (await engine.observations.current(database)).all
        if each.finding.kind in PROPOSED_KINDS
    ]
    return {"rules": list(map(_rule, entries)), "observations": observations}


def _rule(entry: KnowledgeEntry) -> dict[str, str]:
    parts = [entry.description, entry.formula or entry.sql]
    parts += [f"Also called: {', '.join(entry.synonyms)}"] if entry.synonyms else []
    parts += [f"Default filter: {' AND '.join(entry.filters)}"] if entry.filters else []
    parts += [", ".join(" = ".join(filter(None, pair)) for pair in entry.values)]
    parts += [] if entry.deprecated is None else [f"Deprecated. {entry.deprecated}".strip()]
    parts += ["Personal data"] if entry.personal else []
    name = "" if entry.kind == "instruction" else entry.name
    return {"kind": entry.kind, "name": name, "text": "\n".join(filter(None, parts))}


@router.get("/knowledge/lines")
async def knowledge_lines(context: Admin, database: Match, id: Match) -> dict[str, str]:
    """Gives the lines for the knowledge file that make an observation a rule. Nothing is stored."""
    state = context.app_state
    observations = await state.engine.observations.current(database)
    if not (accepted := next((o for o in observations.all if o.finding.id == id), None)):
        raise Nl2sqlError("there is no such observation any more", sqlstate="02000")
    in_force = await state.engine.knowledge_store.current(database)
    own = state.database.with_database(database)
    return {"lines": await lines_for(accepted, observations, in_force, own, state.settings)}
