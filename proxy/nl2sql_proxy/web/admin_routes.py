"""What the logins under [http] admins see and decide, for all users of this source."""

import asyncio
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Path, Query
from pydantic import BaseModel, Field

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.memory.ledger import Ledger
from nl2sql_engine.usage import Usage
from nl2sql_proxy.drift.scores import Scores
from nl2sql_proxy.web.bodies import Body, Match
from nl2sql_proxy.web.site import SignedIn, Site, Visit

router = APIRouter(prefix="/v1/admin", tags=["admin"])


async def _admin(visit: SignedIn) -> Visit:
    if not visit.is_admin:
        raise NotPermitted("only an admin may do that", hint="They are named in [http] admins.")
    await visit.connected(lambda _: asyncio.sleep(0))  # The login may have been dropped since.
    return visit


Admin = Annotated[Visit, Depends(_admin)]
Limit = Annotated[int, Query(ge=1, le=1000)]
PinId = Annotated[int, Path(ge=1, lt=2**63)]


class AuditRecord(BaseModel):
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


class Totals(BaseModel):
    name: str
    questions: int
    failures: int
    prompt_tokens: int
    reply_tokens: int
    cost: float | None = Field(description="By [audit] prompt_price and reply_price.")


class UsageReport(BaseModel):
    days: list[Totals] = Field(description="In UTC.")
    logins: list[Totals] = Field(description="The 100 that used the most tokens.")
    failures: dict[str, int] = Field(description="By category.")


class Judgement(BaseModel):
    audit_id: str
    judged_at: datetime
    score: float
    weakness: str


class Incident(BaseModel):
    id: str
    opened_at: datetime
    closed_at: datetime | None
    baseline: float
    recent: float
    tries: int
    delivered_at: datetime | None


class Drift(BaseModel):
    enabled: bool
    baseline: float | None
    recent: float | None
    needed: int = Field(description="Judgements until a drop can be told.")
    judgements: list[Judgement]
    incidents: list[Incident]


class StoredPin(BaseModel):
    id: int
    question: str
    sql: str
    scope: dict[str, Any]
    origin: str
    author: str
    published_to: str
    flag: str
    reviewed_by: str
    pinned_at: datetime
    retired_at: datetime | None
    retired_because: str | None


class PublishRequest(Body):
    role: str = Field(pattern=r"^[^\x00\s]([^\x00]*[^\x00\s])?$", description="`public` for all.")


def _usage(site: Site) -> Usage:
    return Usage(site.store, site.source, site.settings.audit)


def _scores(site: Site) -> Scores:
    return Scores(site.store, site.source, site.settings.drift)


def _ledger(visit: Visit) -> Ledger:
    return Ledger(
        visit.site.store, f"the admin {visit.sign_in.credentials.user}", visit.site.source
    )


@router.get("/history")
async def history(
    visit: Admin, match: Match = "", failed: bool = False, limit: Limit = 100
) -> list[AuditRecord]:
    """The latest audit records whose id, login, question or SQL holds `match`."""
    records = await _usage(visit.site).history(limit, match, failed=failed)
    return list(map(AuditRecord.model_validate, records))


@router.get("/usage")
async def usage(visit: Admin, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> UsageReport:
    """Questions, failures, tokens and cost."""
    of = _usage(visit.site)
    totals = {"days": await of.by_day(days), "logins": await of.by_login(days)}
    return UsageReport.model_validate(totals | {"failures": await of.failures(days)})


@router.get("/drift")
async def drift(visit: Admin) -> Drift:
    return Drift.model_validate(await _scores(visit.site).status())


@router.post("/drift/reset", status_code=204)
async def reset_drift(visit: Admin) -> None:
    """Drops the judgements, so that the next ones make a new baseline."""
    await _scores(visit.site).reset()


@router.get("/pins")
async def pins(
    visit: Admin,
    match: Match = "",
    show: Literal["current", "all", "flagged", "unreviewed"] = "current",
    limit: Limit = 100,
) -> list[StoredPin]:
    """The newest comes first. `unreviewed` are taught, and neither approved nor published."""
    records = await _ledger(visit).latest(
        limit,
        match,
        retired=show == "all",
        flagged=show == "flagged",
        unreviewed=show == "unreviewed",
    )
    return list(map(StoredPin.model_validate, reversed(records)))


@router.post("/pins/{id}/approve", status_code=204)
async def approve_pin(visit: Admin, id: PinId) -> None:
    """It stays with its teacher, and no longer waits for review."""
    await _ledger(visit).approve(id)


@router.post("/pins/{id}/publish", status_code=204)
async def publish_pin(visit: Admin, id: PinId, publishing: PublishRequest) -> None:
    await _ledger(visit).publish(id, publishing.role)


@router.post("/pins/{id}/forget", status_code=204)
async def forget_pin(visit: Admin, id: PinId) -> None:
    await _ledger(visit).forget(id)


@router.post("/pins/{id}/restore", status_code=204)
async def restore_pin(visit: Admin, id: PinId) -> None:
    await _ledger(visit).restore(id)
