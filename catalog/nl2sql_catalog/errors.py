"""Errors that users see. Each carries a SQLSTATE and a next step."""


class Nl2sqlError(Exception):
    """An error that a user sees, with a SQLSTATE for programs and a hint for people."""

    sqlstate = "XX000"
    rejected_sql = ""
    """The model's last SQL, if this error ended a question."""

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
    """A statement or feature that nl2sql understands but does not offer."""

    sqlstate = "0A000"


class NotReadOnly(Nl2sqlError):
    """A question or statement that would write, where only reading is allowed."""

    sqlstate = "25006"


class NotPermitted(Nl2sqlError):
    """Something that the caller's privileges, its policy or the guard do not allow."""

    sqlstate = "42501"


class OverLimit(Nl2sqlError):
    """Work that exceeds a limit of size, rate or cost."""

    sqlstate = "54000"


class Cancelled(Nl2sqlError):
    """Work that was stopped by its client or by a time limit."""

    sqlstate = "57014"


class Unanswerable(Nl2sqlError):
    """A question for which no trustworthy SQL was found."""

    sqlstate = "NL001"


class Unavailable(Nl2sqlError):
    """The model, the store or the engine cannot be reached."""

    sqlstate = "NL002"


class EndpointDown(Unavailable):
    """A failure of a model's endpoint that any other request would meet too."""


class CannotConnect(Nl2sqlError):
    """A failure to reach a database, or to log in to it."""

    sqlstate = "08001"


class QueryError(Nl2sqlError):
    """A mistake in some SQL, found by us or by the database."""

    sqlstate = "42601"


def revive(sqlstate: str, message: str, hint: str = "") -> Nl2sqlError:
    """Returns an error of the right class for a SQLSTATE from a server or another process."""
    kinds = (NotReadOnly, NotPermitted, OverLimit, Cancelled, Unanswerable, Unavailable)
    kind = next((kind for kind in kinds if kind.sqlstate == sqlstate), QueryError)
    return kind(message, hint=hint, sqlstate=sqlstate)
