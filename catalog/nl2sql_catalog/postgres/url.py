"""PostgreSQL connection URLs."""

import getpass
import os
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from nl2sql_catalog.errors import BadInput

SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_OPTIONS = ("host", "port", "user", "password", "dbname", "sslmode", "sslrootcert")
_IGNORED_OPTIONS = ("application_name", "connect_timeout")
_FORM = (
    "Write it as postgresql://user:password@host:5432/database, "
    "with any of @ : / ? # % in the password percent-encoded."
)


@dataclass(frozen=True)
class PostgresUrl:
    host: str
    """A name, an address, or the folder of a Unix socket."""
    port: int
    user: str
    database: str
    password: str | None = field(default=None, repr=False)
    sslmode: str = "prefer"
    sslrootcert: str | None = None

    @property
    def socket_path(self) -> str | None:
        return f"{self.host}/.s.PGSQL.{self.port}" if self.host.startswith("/") else None

    @property
    def server(self) -> str:
        return self.socket_path or f"{self.host}:{self.port}"


def parse_url(text: str) -> PostgresUrl:
    """Errors never quote the URL, since any part of a mistyped one may be a password."""
    try:
        parts = urlsplit(text)
        options = dict(parse_qsl(parts.query.replace("+", "%2B")))
        port = int(options.get("port") or parts.port or os.environ.get("PGPORT") or 5432)
    except ValueError:
        raise BadInput("the database URL has a bad host or port", hint=_FORM) from None
    if parts.scheme not in ("postgresql", "postgres"):
        raise BadInput("the database URL does not begin with postgresql://", hint=_FORM)
    if parts.fragment or "@" in parts.path or not 0 < port < 65536:
        raise BadInput("the database URL is malformed", hint=_FORM)
    for option in options.keys() - {*_OPTIONS, *_IGNORED_OPTIONS}:
        named = f"the option {option}" if "@" not in parts.query else "an option"
        raise BadInput(
            f"the database URL has {named}, which nl2sql does not support",
            hint=f"Known are {', '.join(_OPTIONS)}.",
        )
    sslmode = options.get("sslmode") or os.environ.get("PGSSLMODE") or "prefer"
    if sslmode not in SSL_MODES:
        raise BadInput("the database URL has a bad sslmode", hint=f"Use {', '.join(SSL_MODES)}.")
    host = options.get("host") or unquote(parts.hostname or "") or os.environ.get("PGHOST")
    user = options.get("user") or unquote(parts.username or "") or os.environ.get("PGUSER")
    user = user or getpass.getuser()
    return PostgresUrl(
        host=host or "localhost",
        port=port,
        user=user,
        database=options.get("dbname") or unquote(parts.path[1:]) or user,
        password=options.get("password") or unquote(parts.password or "") or None,
        sslmode=sslmode,
        sslrootcert=options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT"),
    )
