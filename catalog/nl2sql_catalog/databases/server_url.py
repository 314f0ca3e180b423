"""What the URLs of all database servers have in common."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from nl2sql_catalog.errors import BadInput

_HOSTS = re.compile(r"(\w+://(?:[^/?#]*@)?)([^/?#]*)")
SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
# These tune a client library, and change neither the server that is reached nor how safely.
_IGNORED_OPTIONS = (
    *("application_name", "connect_timeout", "charset", "client_encoding", "supa", "schema"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count"),
    *("connection_limit", "pool_timeout", "reconnect", "uselibpqcompat"),
)


@dataclass(frozen=True)
class ServerUrl:
    """The address of a database server, with the login and the TLS mode to use there."""

    host: str
    """A name, an address, or a path that leads to a Unix socket."""
    port: int
    user: str
    database: str
    password: str | None = field(default=None, repr=False)
    sslmode: str = "prefer"
    sslrootcert: str | None = None
    sslcrl: str | None = None
    sslcert: str | None = None
    sslkey: str | None = None
    sslpassword: str = field(default="", repr=False)
    proven_certificate: bytes = field(default=b"", repr=False)
    """The server's certificate, once channel binding has shown that it is the server's."""
    application_protocols: ClassVar[tuple[str, ...]] = ()

    @property
    def socket_path(self) -> str | None:
        return self.host if self.host.startswith("/") else None

    @property
    def server(self) -> str:
        return self.socket_path or f"{self.host}:{self.port}"

    def __post_init__(self) -> None:
        if self.sslmode not in SSL_MODES:
            hint = f"Use {', '.join(SSL_MODES)}."
            raise BadInput("the database URL has a bad sslmode", hint=hint)


def split_url(
    text: str, schemes: Collection[str], known: Collection[str], default_port: str
) -> dict[str, str]:
    """Returns the parts and options that a URL gives, under libpq's names.

    Several hosts come as in libpq, with commas between them and between their ports.
    Errors never quote the URL, since any part of a mistyped one may be a password.
    """
    scheme = next(iter(schemes))
    form = (
        f"Write it as {scheme}://user:password@host:port/database, "
        "with any of @ : / ? # % in the password percent-encoded."
    )
    try:
        listed = _HOSTS.match(text)
        each = [urlsplit(f"//{host}") for host in listed[2].split(",")] if listed else []
        parts = urlsplit(listed[1] + text[listed.end() :] if listed else text)
        options = dict(parse_qsl(parts.query.replace("+", "%2B")))
        named_ports = ",".join(str(host.port or default_port) for host in each)
        ports = [int(port) for port in (options.get("port") or named_ports or "0").split(",")]
    except ValueError:
        raise BadInput("the database URL has a bad host or port", hint=form) from None
    if parts.scheme not in schemes:
        raise BadInput(f"the database URL does not begin with {scheme}://", hint=form)
    if parts.fragment or "@" in parts.path or not all(0 < port < 65536 for port in ports):
        raise BadInput("the database URL is malformed", hint=form)
    for option in options.keys() - {*known, *_IGNORED_OPTIONS}:
        named = f"the option {option}" if "@" not in parts.query else "an option"
        raise BadInput(
            f"the database URL has {named}, which nl2sql does not support",
            hint=f"Known are {', '.join(known)}.",
        )
    given = {
        "host": ",".join(host.hostname or "" for host in each),
        "user": parts.username,
        "password": parts.password,
        "dbname": parts.path[1:],
    }
    options["port"] = ",".join(map(str, ports))
    return {k: unquote(v) for k, v in given.items() if v} | options


def mode_with_system_roots(sslmode: str | None) -> str:
    """Returns the mode for `sslrootcert=system`, where only the name proves anything."""
    if sslmode in ("disable", "allow", "prefer"):
        raise BadInput(
            f"sslmode={sslmode} is too weak for sslrootcert=system", hint="Use sslmode=verify-full."
        )
    return "verify-full" if sslmode in (None, "require", "verify-ca") else sslmode
