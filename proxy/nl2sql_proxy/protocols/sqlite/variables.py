"""A session's settings. SQLite has none, so most are only kept, to be shown again."""

import re
from collections.abc import Mapping, Sequence

from nl2sql_catalog.embedded.programs import MAJOR_VERSION
from nl2sql_catalog.errors import BadInput, NotSupported, QueryError
from nl2sql_engine.databases.lexer import Token
from nl2sql_engine.databases.sqlite.tokens import FROM_POSTGRES_CLIENTS
from nl2sql_proxy.protocols.common.encodings import codec_for
from nl2sql_proxy.protocols.postgres import messages, tags

_FIXED = {
    "server_version": f"{MAJOR_VERSION}.0 (SQLite through nl2sql)",
    "server_encoding": "UTF8",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "integer_datetimes": "on",
    "standard_conforming_strings": "on",
    "is_superuser": "off",
}
_DEFAULTS = {
    "client_encoding": "UTF8",
    "application_name": "",
    "timezone": "UTC",
    "statement_timeout": "0",
    "transaction_isolation": "read committed",
    "transaction_read_only": "on",
}
_REPORTED = {
    "client_encoding": "client_encoding",
    "application_name": "application_name",
    "timezone": "TimeZone",
}
_SPELLINGS = {
    ("time", "zone"): "timezone",
    ("names",): "client_encoding",
    ("transaction", "isolation", "level"): "transaction_isolation",
}
_SECONDS = {"": 0.001, "ms": 0.001, "s": 1, "min": 60, "h": 3600}


class Variables:
    """The settings of one session on an SQLite file."""

    def __init__(self, startup: Mapping[str, str]) -> None:
        self._values = dict(_DEFAULTS)
        for name in _REPORTED:
            self._set(name, startup.get(name, _DEFAULTS[name]))
        self._initial = dict(self._values)
        self._told: dict[str, str] = {}

    @property
    def encoding(self) -> str:
        return self._values["client_encoding"]

    @property
    def codec(self) -> str:
        return codec_for(self.encoding)

    @property
    def strategy(self) -> str:
        return self._values.get("nl2sql.strategy", "")

    def time_limit(self, ours: float) -> float:
        return min(_seconds(self._values["statement_timeout"]) or ours, ours)

    def news(self) -> bytes:
        """Returns ParameterStatus messages for what the client does not know yet."""
        now = _FIXED | {shown: self._values[name] for name, shown in _REPORTED.items()}
        changed, self._told = now.items() - self._told.items(), now
        texts = (
            f"{name}\0{value}\0".encode(self.codec, "replace") for name, value in sorted(changed)
        )
        return b"".join(messages.message(tags.PARAMETER_STATUS, text) for text in texts)

    def show(self, tokens: Sequence[Token]) -> tuple[str, str] | None:
        """Returns the name and value for a SHOW, or None for what only PostgreSQL knows."""
        name, _ = _name(tokens[1:])
        known = {fixed.lower(): value for fixed, value in _FIXED.items()} | self._values
        return (name, known[name]) if name in known else None

    def change(self, tokens: Sequence[Token]) -> None:
        """Carries out a SET or a RESET."""
        scope = 1 + (len(tokens) > 2 and tokens[1].key in ("session", "local"))
        name, rest = _name(tokens[scope:])
        rest = rest[1:] if rest and rest[0].key in ("=", "to") else rest
        value = "".join(
            FROM_POSTGRES_CLIENTS.string_value(t.text) if t.kind == "string" else t.name or t.text
            for t in rest
        )
        if name == "all":
            self.reset()
        elif tokens[0].key == "reset" or value.lower() == "default":
            self._values.pop(name, None)
            self._values = self._initial | self._values
        elif name in ("role", "authorization") or (
            name == "standard_conforming_strings" and value.lower() != "on"
        ):
            raise NotSupported(
                f"{name} cannot be set for an SQLite file", hint="Leave it as it is."
            )
        elif not (name.startswith("transaction") or name == "characteristics"):
            self._set(name, value)

    def reset(self) -> None:
        self._values = dict(self._initial)

    def _set(self, name: str, value: str) -> None:
        if name == "client_encoding":
            value = re.sub("[^A-Z0-9_]", "", value.upper()).replace("UNICODE", "UTF8")
            if codec_for(value) == "ascii":
                raise BadInput(f'the encoding "{value}" is not supported', hint="Use UTF8.")
        if name == "statement_timeout":
            _seconds(value)
        self._values[name] = value


def _name(tokens: Sequence[Token]) -> tuple[str, Sequence[Token]]:
    for words, name in _SPELLINGS.items():
        if tuple(token.key for token in tokens[: len(words)]) == words:
            return name, tokens[len(words) :]
    if not (tokens and tokens[0].name):
        raise QueryError("the setting's name is missing")
    length = 3 if len(tokens) > 2 and tokens[1].key == "." else 1
    return ".".join(token.name.lower() for token in tokens[:length:2]), tokens[length:]


def _seconds(text: str) -> float:
    if not (found := re.fullmatch(r"(\d{1,10}) *(|ms|s|min|h)", text)):
        raise BadInput("statement_timeout is not a time", hint="Write 5000 or '5s'.")
    return int(found[1]) * _SECONDS[found[2]]
