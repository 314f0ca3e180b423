"""PostgreSQL connection URLs, read as libpq reads them."""

import getpass
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from nl2sql_catalog.databases.server_url import ServerUrl, mode_with_system_roots, split_url
from nl2sql_catalog.errors import BadInput

SCHEMES = ("postgresql", "postgres")
_VARIABLES = {
    "host": "PGHOST",
    "user": "PGUSER",
    "sslmode": "PGSSLMODE",
    "sslrootcert": "PGSSLROOTCERT",
    "sslcrl": "PGSSLCRL",
    "sslcert": "PGSSLCERT",
    "sslkey": "PGSSLKEY",
    "sslnegotiation": "PGSSLNEGOTIATION",
    "channel_binding": "PGCHANNELBINDING",
    "target_session_attrs": "PGTARGETSESSIONATTRS",
}
_CHOICES = {  # The default comes first.
    "sslnegotiation": ("postgres", "direct"),
    "channel_binding": ("prefer", "disable", "require"),
    "target_session_attrs": (
        *("any", "read-write", "read-only"),
        *("primary", "standby", "prefer-standby"),
    ),
    "pgbouncer": ("false", "true"),
    "ssl": ("", "true"),
    "gssencmode": ("prefer", "disable"),
}
_OPTIONS = (*{**_VARIABLES, **_CHOICES}, "port", "password", "dbname", "options", "sslpassword")


@dataclass(frozen=True)
class PostgresUrl(ServerUrl):
    """The address of a PostgreSQL server, whose host may be the folder of its Unix socket."""

    other_hosts: tuple[tuple[str, int], ...] = ()
    target_session_attrs: str = "any"
    options: str = field(default="", repr=False)
    needs_channel_binding: bool = False
    has_direct_tls: bool = False
    is_pooled: bool = False
    application_protocols: ClassVar[tuple[str, ...]] = ("postgresql",)

    @property
    def socket_path(self) -> str | None:
        return f"{self.host}/.s.PGSQL.{self.port}" if self.host.startswith("/") else None

    @property
    def server(self) -> str:
        return ",".join([super().server, *(each.server for each in self.each_host()[1:])])

    def each_host(self) -> list[Self]:
        hosts = [(self.host, self.port), *self.other_hosts]
        return [replace(self, host=host, port=port, other_hosts=()) for host, port in hosts]


def parse_url(text: str) -> PostgresUrl:
    in_url = split_url(text, SCHEMES, _OPTIONS, os.environ.get("PGPORT") or "5432")
    given = {key: value for key, name in _VARIABLES.items() if (value := os.environ.get(name))}
    given |= {"sslmode": "require"} if "ssl" in in_url else {}
    given |= in_url
    for option, choices in _CHOICES.items():
        if given.setdefault(option, choices[0]) not in choices:
            hint = f"Use {', '.join(filter(None, choices))}."
            raise BadInput(f"the database URL has a bad {option}", hint=hint)
    user, (first, *others) = given.get("user") or getpass.getuser(), _hosts(given)
    mode, certificate = _mode(given), given.get("sslcert") or _default_file("postgresql.crt")
    roots = given.get("sslrootcert") or _default_file("root.crt")
    if mode in ("allow", "prefer") and roots and not Path(roots).exists():
        roots = None
    return PostgresUrl(
        host=first[0],
        port=first[1],
        user=user,
        database=given.get("dbname", user),
        password=given.get("password"),
        sslmode=mode,
        sslrootcert=roots,
        sslcrl=given.get("sslcrl") or _default_file("root.crl"),
        sslcert=certificate,
        sslkey=given.get("sslkey") or _default_file("postgresql.key"),
        sslpassword=given.get("sslpassword", ""),
        other_hosts=tuple(others),
        target_session_attrs=given["target_session_attrs"],
        options=given.get("options", ""),
        needs_channel_binding=given["channel_binding"] == "require",
        has_direct_tls=given["sslnegotiation"] == "direct",
        is_pooled=given["pgbouncer"] == "true",
    )


def _hosts(given: dict[str, str]) -> list[tuple[str, int]]:
    hosts = [host or "localhost" for host in given.get("host", "").split(",")]
    ports = [int(port) for port in given["port"].split(",")]
    if len(ports) not in (1, len(hosts)):
        raise BadInput(
            f"the database URL has {len(ports)} ports for {len(hosts)} hosts",
            hint="Write host:port,host:port.",
        )
    return list(zip(hosts, ports * len(hosts), strict=False))


def _mode(given: dict[str, str]) -> str:
    if given.get("sslrootcert") == "system":
        return mode_with_system_roots(given.get("sslmode"))
    mode = given.get("sslmode", "prefer")
    if given["sslnegotiation"] == "direct" and mode in ("disable", "allow", "prefer"):
        raise BadInput(
            f"sslmode={mode} is too weak for sslnegotiation=direct", hint="Use sslmode=require."
        )
    if given["channel_binding"] == "require" and mode == "disable":
        raise BadInput("channel_binding=require needs TLS", hint="Use sslmode=require.")
    return mode


def _default_file(name: str) -> str | None:
    path = os.path.expanduser(f"~/.postgresql/{name}")  # noqa: PTH111
    return path if os.path.exists(path) else None  # noqa: PTH110 (The home may be unreadable.)
