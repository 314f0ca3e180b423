"""MySQL and MariaDB connection URLs."""

import getpass
import os

from nl2sql_catalog.databases.server_url import ServerUrl, mode_with_system_roots, split_url
from nl2sql_catalog.errors import BadInput

SCHEMES = ("mysql", "mariadb")
# MySQL's own names for the options, as its clients and connectors spell them.
_SYNONYMS = {
    "sslmode": ("ssl-mode", "ssl_mode", "sslMode", "sslaccept"),
    "sslrootcert": ("ssl-ca", "ssl_ca"),
    "sslcert": ("ssl-cert", "ssl_cert"),
    "sslkey": ("ssl-key", "ssl_key"),
}
_OPTIONS = ("socket", *_SYNONYMS, *(name for names in _SYNONYMS.values() for name in names))
_MODES = {
    "disabled": "disable",
    "preferred": "prefer",
    "required": "require",
    "verify_ca": "verify-ca",
    "verify_identity": "verify-full",
    "strict": "verify-full",
}


def parse_url(text: str) -> ServerUrl:
    given = split_url(text, SCHEMES, _OPTIONS, "3306")
    if "dbname" not in given:
        raise BadInput(
            "the database URL names no database", hint="Write mysql://user@host:3306/database."
        )
    if "," in given["port"]:
        raise BadInput("a MySQL URL takes one host", hint="Name a router or a balancer.")
    mode, roots, certificate, key = (
        next((given[name] for name in (own, *others) if name in given), None)
        for own, others in _SYNONYMS.items()
    )
    mode = mode and _MODES.get(mode.lower(), mode)
    if roots == "system":
        mode = mode_with_system_roots(mode)
    mode = mode or ("verify-ca" if roots and "sslrootcert" not in given else "prefer")
    socket = given.get("socket")
    return ServerUrl(
        host=os.path.abspath(socket) if socket else given.get("host", "localhost"),  # noqa: PTH100
        port=int(given["port"]),
        user=given.get("user") or getpass.getuser(),
        database=given["dbname"],
        password=given.get("password") or os.environ.get("MYSQL_PWD"),
        sslmode=mode,
        sslrootcert=None if mode == "prefer" else roots,  # It makes only one attempt.
        sslcert=certificate,
        sslkey=key,
    )
