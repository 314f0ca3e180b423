"""What the logins under [http] admins see and decide, for all users of this source."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query
from pydantic import BaseModel, Field

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.audit.search import AuditFilter
from nl2sql_engine.audit.usage import Usage
from nl2sql_engine.memory.pin_admin import PinAdmin
from nl2sql_proxy.api.web.bodies import Body, Match
from nl2sql_proxy.api.web.context import AppState, RequestContext, SignedIn
from nl2sql_proxy.drift.scores import Scores
from nl2sql_proxy.publishing import Reach, reach_of

router = APIRouter(prefix="/v1/admin", tags=["admin"])


async def _admin(context: SignedIn) -> RequestContext:
    if not context.is_admin:
        raise NotPermitted("only an admin may do that", hint="They are named in [http] admins.")
    await context.connected(lambda _: asyncio.sleep(0))  # The login may have been dropped since.
    return context


Admin = Annotated[RequestContext, Depends(_admin)]
Limit = Annotated[int, Query(ge=1, le=1000)]
PinId = Annotated[int, Path(ge=1, lt=2**63)]


class AuditRecord(BaseModel):
    """One question in the audit log."""

    id: str
    asked_at: datetime
    database: str
    login: str
    role: str | None
    question: str
    sql: str | None
    outcome: str
    sqlstate: str | None
    category: str | None
    prompt_tokens: int
    reply_tokens: int
    seconds: float | None
    message: str | None = Field(description="Of the error.")
    rejected_sql: str | None
    model: str | None
    client_address: str | None
    application: str | None
    rows: int | None
    run_seconds: float | None
    cached_tokens: int
    judge_tokens: int
    cost: float | None


class Totals(BaseModel):
    """The questions, failures and tokens of one day or one login."""

    name: str
    questions: int
    failures: int
    prompt_tokens: int
    reply_tokens: int
    cached_tokens: int
    judge_tokens: int
    cost: float | None = Field(description="At the prices in force when each was asked.")


class UsageReport(BaseModel):
    """The totals by day and by login, and the failures by their kind."""

    days: list[Totals] = Field(description="In UTC.")
    logins: list[Totals] = Field(description="The 100 that used the most tokens.")
    failures: dict[str, int] = Field(description="By category.")


class Judgement(BaseModel):
    """The judge's score for one answer."""

    audit_id: str
    judged_at: datetime
    score: float
    weakness: str


class Incident(BaseModel):
    """A period in which the judged scores stayed below their baseline."""

    id: str
    opened_at: datetime
    closed_at: datetime | None
    baseline: float
    recent: float
    tries: int
    delivered_at: datetime | None


class Drift(BaseModel):
    """The state of the watch on the quality of answers."""

    enabled: bool
    baseline: float | None
    recent: float | None
    needed: int = Field(description="Judgements until a drop can be told.")
    judgements: list[Judgement]
    incidents: list[Incident]


class StoredPin(BaseModel):
    """The SQL that is, or once was, stored for a question."""

    id: int
    question: str
    sql: str
    scope: dict[str, Any]
    origin: str
    author: str
    published_to: str
    model: str
    flag: str
    reviewed_by: str
    pinned_at: datetime
    retired_at: datetime | None
    retired_because: str | None


class PublishRequest(Body):
    """The role whose members are to get a pin."""

    role: str = Field(pattern=r"^[^\x00\s]([^\x00]*[^\x00\s])?$", description="`public` for all.")


def _usage(app_state: AppState) -> Usage:
    return Usage(app_state.store, app_state.source, app_state.settings.audit)


def _scores(app_state: AppState) -> Scores:
    return Scores(app_state.store, app_state.source, app_state.settings.drift)


def _pin_admin(context: RequestContext) -> PinAdmin:
    return PinAdmin(
        context.app_state.store,
        f"the admin {context.sign_in.credentials.user}",
        context.app_state.source,
    )


@router.get("/history")
async def history(
    context: Admin, match: Match = "", failed: bool = False, limit: Limit = 100
) -> list[AuditRecord]:
    """The latest audit records whose id, login, question or SQL holds `match`."""
    wanted = AuditFilter(text=match, failed=failed or None)
    records = await _usage(context.app_state).history(limit, wanted)
    return list(map(AuditRecord.model_validate, records))


@router.get("/usage")
async def usage(context: Admin, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> UsageReport:
    """Questions, failures, tokens and cost."""
    of = _usage(context.app_state)
    totals = {"days": await of.by_day(days), "logins": await of.by_login(days)}
    return UsageReport.model_validate(totals | {"failures": await of.failures(days)})


@router.get("/drift")
async def drift(context: Admin) -> Drift:
    return Drift.model_validate(await _scores(context.app_state).status())


@router.post("/drift/reset", status_code=204)
async def reset_drift(context: Admin) -> None:
    """Drops the judgements, so that the next ones make a new baseline."""
    await _scores(context.app_state).reset()


@router.get("/pins")
async def pins(
    context: Admin,
    match: Match = "",
    show: Literal["current", "all", "flagged", "unreviewed"] = "current",
    limit: Limit = 100,
) -> list[StoredPin]:
    """The newest comes first. `unreviewed` are taught or reported, and await an admin."""
    records = await _pin_admin(context).latest(
        limit,
        match,
        retired=show == "all",
        flagged=show == "flagged",
        unreviewed=show == "unreviewed",
    )
    return list(map(StoredPin.model_validate, reversed(records)))


@router.post("/pins/{id}/approve", status_code=204)
async def approve_pin(context: Admin, id: PinId) -> None:
    """It stays with its teacher, and no longer waits for review."""
    await _pin_admin(context).approve(id)


@router.get("/pins/{id}/reach")
async def pin_reach(context: Admin, id: PinId, role: Match) -> Reach:
    """Whom the pin would reach if it were published, and what speaks against that."""
    state = context.app_state
    return await reach_of(_pin_admin(context), id, role, state.database, state.settings)


@router.post("/pins/{id}/publish", status_code=204)
async def publish_pin(context: Admin, id: PinId, publishing: PublishRequest) -> None:
    """Similar pins with other SQL are flagged."""
    reach, pin_admin = await pin_reach(context, id, publishing.role), _pin_admin(context)
    await pin_admin.flag_similar(await pin_admin.publish(id, publishing.role), reach.logins or ())


@router.post("/pins/{id}/forget", status_code=204)
async def forget_pin(context: Admin, id: PinId) -> None:
    await _pin_admin(context).forget(id)


@router.post("/pins/{id}/restore", status_code=204)
async def restore_pin(context: Admin, id: PinId) -> None:
    await _pin_admin(context).restore(id)
