"""What the URLs of all database servers have in common."""

from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from nl2sql_catalog.errors import BadInput

SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_IGNORED_OPTIONS = ("application_name", "connect_timeout", "charset")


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

    Errors never quote the URL, since any part of a mistyped one may be a password.
    """
    scheme = next(iter(schemes))
    form = (
        f"Write it as {scheme}://user:password@host:port/database, "
        "with any of @ : / ? # % in the password percent-encoded."
    )
    try:
        parts = urlsplit(text)
        options = dict(parse_qsl(parts.query.replace("+", "%2B")))
        port = int(options.get("port") or parts.port or default_port)
    except ValueError:
        raise BadInput("the database URL has a bad host or port", hint=form) from None
    if parts.scheme not in schemes:
        raise BadInput(f"the database URL does not begin with {scheme}://", hint=form)
    if parts.fragment or "@" in parts.path or not 0 < port < 65536:
        raise BadInput("the database URL is malformed", hint=form)
    for option in options.keys() - {*known, *_IGNORED_OPTIONS}:
        named = f"the option {option}" if "@" not in parts.query else "an option"
        raise BadInput(
            f"the database URL has {named}, which nl2sql does not support",
            hint=f"Known are {', '.join(known)}.",
        )
    given = {
        "host": parts.hostname,
        "user": parts.username,
        "password": parts.password,
        "dbname": parts.path[1:],
    }
    return {k: unquote(v) for k, v in given.items() if v} | options | {"port": str(port)}
