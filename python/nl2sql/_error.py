"""The one exception that this package raises."""


class Error(Exception):
    """A failure, with the SQLSTATE that an SQL client would get, and a hint at the remedy."""

    def __init__(self, sqlstate: str, message: str, hint: str = "") -> None:
        super().__init__(sqlstate, message, hint)
        self.sqlstate = sqlstate
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.sqlstate}: {self.message}" + (f"\nHint: {self.hint}" if self.hint else "")
