"""TLS towards a database server, with the meanings that libpq gives `sslmode`."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from nl2sql_catalog.databases.server_url import ServerUrl
from nl2sql_catalog.errors import BadInput


def wants_tls(url: ServerUrl) -> bool:
    return url.socket_path is None and url.sslmode not in ("disable", "allow")


def requires_tls(url: ServerUrl) -> bool:
    return wants_tls(url) and url.sslmode != "prefer"


def tls_attempts(url: ServerUrl) -> list[bool]:
    """Returns, for each attempt at a login in turn, whether it asks for TLS."""
    if url.socket_path:
        return [False]
    in_turn = {"disable": [False], "allow": [False, True], "prefer": [True, False]}
    return in_turn.get(url.sslmode, [True])


def tls_context(url: ServerUrl) -> ssl.SSLContext:
    return _context(replace(url, user="", database="", password=None))


@cache
def _context(url: ServerUrl) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = url.sslmode == "verify-full"
    if url.application_protocols:
        context.set_alpn_protocols(url.application_protocols)
    if url.proven_certificate:
        context.check_hostname = False
        context.load_verify_locations(cadata=url.proven_certificate)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    elif url.sslrootcert not in (None, "system"):
        with _reading("sslrootcert", url.sslrootcert, "the certificate that signed the server's"):
            context.load_verify_locations(url.sslrootcert)
        if url.sslcrl:
            with _reading("sslcrl", url.sslcrl, "the list of revoked certificates"):
                context.load_verify_locations(url.sslcrl)
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    elif url.sslmode.startswith("verify"):
        # Anyone can get a certificate from a public authority, so only its name proves anything.
        context.check_hostname = True
        context.load_default_certs()
    else:
        context.verify_mode = ssl.CERT_NONE
    if url.sslcert:
        content = "your certificate, as sslkey one with its key, and any sslpassword"
        with _reading("sslcert", url.sslcert, content):
            context.load_cert_chain(url.sslcert, url.sslkey, url.sslpassword)
    return context


@contextmanager
def _reading(option: str, file: str | None, content: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(
            f"cannot use {option} {file}: {error.strerror}", hint=f"Name a PEM file with {content}."
        ) from error
