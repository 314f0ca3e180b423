"""What the logins under [http] admins see and decide, for all users of this source."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Query
from pydantic import AwareDatetime, BaseModel, Field

from nl2sql_engine.audit.search import AuditFilter
from nl2sql_engine.audit.usage import MOST_LOGINS, Usage
from nl2sql_engine.memory.pin_admin import PinAdmin
from nl2sql_engine.memory.standing import standing
from nl2sql_proxy.api.web.bodies import Body, Limit, Match, Offset
from nl2sql_proxy.api.web.context import Admin, AppState, RequestContext
from nl2sql_proxy.drift.scores import Scores
from nl2sql_proxy.publishing import Reach, members_of, reach_of

router = APIRouter(prefix="/v1/admin", tags=["admin"])


ROLE = r"^[^\x00\s]([^\x00]*[^\x00\s])?$"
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
    pin: int | None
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


class Budget(BaseModel):
    """The limits on a day's tokens, and what has been used since midnight in UTC."""

    tokens_per_day: int | None
    tokens_per_login_per_day: int | None
    used: int
    used_by_login: dict[str, int]


class UsageReport(BaseModel):
    """The totals by day and by login, and the failures by their kind."""

    days: list[Totals] = Field(description="In UTC.")
    logins: list[Totals] = Field(description="The 100 that used the most tokens.")
    failures: dict[str, int] = Field(description="By category.")
    budget: Budget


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


class JudgeFailure(BaseModel):
    """Since when, and why, the judge has given no judgement."""

    since: datetime
    reason: str


class Drift(BaseModel):
    """The state of the watch on the quality of answers."""

    enabled: bool
    judge_failure: JudgeFailure | None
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
    doubts: list[str] = Field(description="What its askers are warned of.")
    reviewed_by: str
    pinned_at: datetime
    retired_at: datetime | None
    retired_because: str | None
    in_force: bool = Field(description="False if it is retired, or another goes before it.")
    standing: str = Field(description="For whom it is in force, in words.")


class PublishRequest(Body):
    """The role whose members are to get a pin."""

    role: str = Field(pattern=ROLE, description="`public` for all.")


def _usage(app_state: AppState) -> Usage:
    return Usage(app_state.store, app_state.source, app_state.settings.audit)


def _scores(app_state: AppState) -> Scores:
    return Scores(app_state.store, app_state.source, app_state.settings.drift)


def pin_admin_of(context: RequestContext) -> PinAdmin:
    return PinAdmin(
        context.app_state.store,
        f"the admin {context.sign_in.credentials.user}",
        context.app_state.source,
    )


@router.get("/history")
async def history(
    context: Admin,
    match: Match = "",
    failed: bool = False,
    limit: Limit = 100,
    offset: Offset = 0,
    login: Match = "",
    database: Match = "",
    outcome: Literal["asked", "unanswered", "answered", "ran", "failed"] | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
) -> list[AuditRecord]:
    """The latest audit records whose id, login, question or SQL holds `match`."""
    wanted = AuditFilter(
        text=match,
        failed=failed or None,
        login=login,
        database=database,
        outcome=outcome,
        since=since,
        until=until,
    )
    records = await _usage(context.app_state).history(limit, wanted, offset)
    return list(map(AuditRecord.model_validate, records))


@router.get("/usage")
async def usage(context: Admin, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> UsageReport:
    """Questions, failures, tokens and cost, and what is used of today's limits."""
    of, limits = _usage(context.app_state), context.app_state.settings.limits
    by_day, by_login, failures, today = await asyncio.gather(
        of.by_day(days), of.by_login(days), of.failures(days), of.tokens_today()
    )
    budget = Budget(
        tokens_per_day=limits.tokens_per_day,
        tokens_per_login_per_day=limits.tokens_per_login_per_day,
        used=sum(today.values()),
        used_by_login={login: used for login, used in list(today.items())[:MOST_LOGINS] if login},
    )
    totals = {"days": by_day, "logins": by_login, "failures": failures, "budget": budget}
    return UsageReport.model_validate(totals)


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
    offset: Offset = 0,
) -> list[StoredPin]:
    """The newest comes first. `unreviewed` are taught or reported, and await an admin."""
    state, pin_admin = context.app_state, pin_admin_of(context)
    records = await pin_admin.latest(
        limit,
        match,
        retired=show == "all",
        flagged=show == "flagged",
        unreviewed=show == "unreviewed",
        offset=offset,
    )
    rivals, known = await pin_admin.others_in_use(records), dict[str, list[str] | None]()

    async def members(role: str) -> list[str] | None:
        if role not in known:
            known[role] = await members_of(role, state.database, state.settings)
        return known[role]

    for record in records:
        record["in_force"], record["standing"] = await standing(
            record, rivals[record["id"]], members
        )
    return list(map(StoredPin.model_validate, reversed(records)))


@router.post("/pins/{id}/approve", status_code=204)
async def approve_pin(context: Admin, id: PinId) -> None:
    """It stays with its teacher, and no longer waits for review. A model's pin stays unverified."""
    await pin_admin_of(context).approve(id)


@router.get("/pins/{id}/reach")
async def pin_reach(context: Admin, id: PinId, role: Match) -> Reach:
    """Whom the pin would reach if it were published, and what speaks against that."""
    state = context.app_state
    return await reach_of(pin_admin_of(context), id, role, state.database, state.settings)


@router.post("/pins/{id}/publish", status_code=204)
async def publish_pin(context: Admin, id: PinId, publishing: PublishRequest) -> None:
    """Similar pins with other SQL are flagged."""
    reach, pin_admin = await pin_reach(context, id, publishing.role), pin_admin_of(context)
    await pin_admin.flag_similar(await pin_admin.publish(id, publishing.role), reach.logins or ())


@router.post("/pins/{id}/forget", status_code=204)
async def forget_pin(context: Admin, id: PinId) -> None:
    await pin_admin_of(context).forget(id)


@router.post("/pins/{id}/restore", status_code=204)
async def restore_pin(context: Admin, id: PinId) -> None:
    await pin_admin_of(context).restore(id)
