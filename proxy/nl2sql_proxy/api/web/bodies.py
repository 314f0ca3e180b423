"""What all requests have in common, and the one form of an error."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from nl2sql_catalog.errors import Nl2sqlError

Match = Annotated[str, Query(max_length=2000, pattern=r"^[^\x00]*$")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]

# By SQLSTATE, or else by its class.
_STATUSES = {
    "22023": 400,
    "28": 401,
    "42501": 403,
    "02000": 404,
    "55000": 409,
    "XX": 500,
    "NL002": 503,
    "08": 503,
    "57014": 504,
}


class Body(BaseModel):
    """A misspelt field is an error, since leaving it out could change the answer."""

    model_config = ConfigDict(extra="forbid")


class Problem(BaseModel):
    """An error, with its SQLSTATE and what to do about it."""

    sqlstate: str
    message: str
    hint: str


class Failure(BaseModel):
    """The body of every response that reports an error."""

    error: Problem

    @staticmethod
    def of(error: Nl2sqlError) -> "Failure":
        texts = {"sqlstate": error.sqlstate, "message": error.message, "hint": error.hint}
        valid = {key: text.encode(errors="replace").decode() for key, text in texts.items()}
        return Failure(error=Problem(**valid))


def status_of(error: Nl2sqlError) -> int:
    return _STATUSES.get(error.sqlstate) or _STATUSES.get(error.sqlstate[:2], 422)
