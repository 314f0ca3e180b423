"""Signing in and out. A token travels in a header and never in a cookie, so no other site can
make a browser send it."""

from datetime import datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from nl2sql_proxy.database import Credentials
from nl2sql_proxy.web.bodies import Body
from nl2sql_proxy.web.site import SignedIn, TheSite, Visit

router = APIRouter(prefix="/v1/session", tags=["session"])

_PRINTABLE = r"^[^\x00-\x1f\x7f]*$"


class SignInRequest(Body):
    user: str = Field(min_length=1, max_length=256, pattern=_PRINTABLE)
    password: str = Field("", max_length=16_384, pattern=r"^[^\x00]*$")
    database: str = Field(
        "", max_length=256, pattern=_PRINTABLE, description="By default, that of the proxy's URL."
    )


class Session(BaseModel):
    user: str
    database: str
    admin: bool
    summaries: bool = Field(description="Whether `summary` may be asked for.")
    expires_at: datetime


class NewSession(Session):
    token: str = Field(description="Send it as `Authorization: Bearer TOKEN`.")


@router.post("")
async def sign_in(login: SignInRequest, site: TheSite, request: Request) -> NewSession:
    """With a login of the database."""
    given = Credentials(login.database or site.database.name, login.user, login.password)
    async with (
        site.sign_ins.attempt(login.user, request.client.host if request.client else ""),
        site.connect(given, request) as caller,
    ):
        proven = Credentials(caller.database, caller.login, login.password)
    token, made = await site.sign_ins.begin(proven)
    return NewSession(token=token, **dict(await session(Visit(site, made, request))))


@router.get("")
async def session(visit: SignedIn) -> Session:
    return Session(
        user=visit.sign_in.credentials.user,
        database=visit.sign_in.credentials.database,
        admin=visit.is_admin,
        summaries=visit.site.settings.http.summaries,
        expires_at=visit.sign_in.expires_at,
    )


@router.delete("", status_code=204)
async def sign_out(visit: SignedIn) -> None:
    await visit.site.sign_ins.end(visit.sign_in)
    visit.site.engine.connection_closed(visit.connection)
