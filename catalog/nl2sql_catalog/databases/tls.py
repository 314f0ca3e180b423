"""TLS towards a database server, with the meanings that libpq gives `sslmode`."""

import ssl
from dataclasses import replace
from functools import cache

from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import BadInput


def wants_tls(url: ServerUrl) -> bool:
    return url.socket_path is None and url.sslmode not in ("disable", "allow")


def requires_tls(url: ServerUrl) -> bool:
    return wants_tls(url) and url.sslmode != "prefer"


def tls_context(url: ServerUrl) -> ssl.SSLContext:
    return _context(replace(url, user="", database="", password=None))


@cache
def _context(url: ServerUrl) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = url.sslmode == "verify-full"
    if not (url.sslmode.startswith("verify") or (url.sslmode == "require" and url.sslrootcert)):
        context.verify_mode = ssl.CERT_NONE
    elif url.sslrootcert in (None, "system"):
        # Anyone can get a certificate from a public authority, so only its name proves anything.
        context.check_hostname = True
        context.load_default_certs()
    else:
        try:
            context.load_verify_locations(url.sslrootcert)
        except OSError as error:
            raise BadInput(
                f"cannot read sslrootcert {url.sslrootcert}: {error.strerror}",
                hint="Name a PEM file with the certificate that signed the server's.",
            ) from error
    return context
