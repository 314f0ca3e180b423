"""Signing in and out. A token travels in a header and never in a cookie, so no other site can
make a browser send it."""

from datetime import datetime

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from nl2sql_proxy.api.web.bodies import Body
from nl2sql_proxy.api.web.context import RequestContext, SignedIn, TheAppState
from nl2sql_proxy.databases.base import Credentials

router = APIRouter(prefix="/v1/session", tags=["session"])

_PRINTABLE = r"^[^\x00-\x1f\x7f]*$"


class SignInRequest(Body):
    """A login of the database, with its password."""

    user: str = Field(min_length=1, max_length=256, pattern=_PRINTABLE)
    password: str = Field("", max_length=16_384, pattern=r"^[^\x00]*$")
    database: str = Field(
        "", max_length=256, pattern=_PRINTABLE, description="By default, that of the proxy's URL."
    )


class Session(BaseModel):
    """Who is signed in, and until when."""

    user: str
    database: str
    admin: bool
    summaries: bool = Field(description="Whether `summary` may be asked for.")
    expires_at: datetime


class NewSession(Session):
    """A session that has just begun, with its token."""

    token: str = Field(description="Send it as `Authorization: Bearer TOKEN`.")


@router.post("")
async def sign_in(login: SignInRequest, app_state: TheAppState, request: Request) -> NewSession:
    """With a login of the database."""
    given = Credentials(login.database or app_state.database.name, login.user, login.password)
    async with (
        app_state.sign_ins.attempt(login.user, request.client.host if request.client else ""),
        app_state.connect(given, request) as caller,
    ):
        proven = Credentials(caller.database, login.user, login.password)
    token, made = await app_state.sign_ins.begin(proven)
    return NewSession(token=token, **dict(await session(RequestContext(app_state, made, request))))


@router.get("")
async def session(context: SignedIn) -> Session:
    return Session(
        user=context.sign_in.credentials.user,
        database=context.sign_in.credentials.database,
        admin=context.is_admin,
        summaries=context.app_state.settings.http.summaries,
        expires_at=context.sign_in.expires_at,
    )


@router.delete("", status_code=204)
async def sign_out(context: SignedIn) -> None:
    await context.app_state.sign_ins.end(context.sign_in)
    context.app_state.engine.connection_closed(context.connection)
