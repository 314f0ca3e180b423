"""Errors that users see. Each carries a SQLSTATE and a next step."""


class Nl2sqlError(Exception):
    sqlstate = "XX000"

    def __init__(self, message: str, *, hint: str = "", sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        if sqlstate is not None:
            self.sqlstate = sqlstate


class BadInput(Nl2sqlError):
    """A question, URL or setting that its author must correct."""

    sqlstate = "22023"


class NotSupported(Nl2sqlError):
    sqlstate = "0A000"


class NotReadOnly(Nl2sqlError):
    sqlstate = "25006"


class NotPermitted(Nl2sqlError):
    sqlstate = "42501"


class OverLimit(Nl2sqlError):
    sqlstate = "54000"


class Cancelled(Nl2sqlError):
    sqlstate = "57014"


class Unanswerable(Nl2sqlError):
    sqlstate = "NL001"


class Unavailable(Nl2sqlError):
    """The model, the store or the engine cannot be reached."""

    sqlstate = "NL002"


class CannotConnect(Nl2sqlError):
    sqlstate = "08001"


class QueryError(Nl2sqlError):
    """A mistake in some SQL, found by us or by the database."""

    sqlstate = "42601"


def revive(sqlstate: str, message: str, hint: str = "") -> Nl2sqlError:
    """The error of the right class for a SQLSTATE that came from a server or another process."""
    kinds = (NotReadOnly, NotPermitted, OverLimit, Cancelled, Unanswerable, Unavailable)
    kind = next((kind for kind in kinds if kind.sqlstate == sqlstate), QueryError)
    return kind(message, hint=hint, sqlstate=sqlstate)
