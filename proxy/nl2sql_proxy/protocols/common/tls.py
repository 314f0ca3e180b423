"""Loads the certificate that clients see."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.config.settings import TlsOptions

_CERTIFICATE = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


@dataclass(frozen=True)
class Tls:
    """The TLS context for clients, with its certificate."""

    context: ssl.SSLContext
    certificate: bytes


def load_tls(options: TlsOptions) -> Tls | None:
    remedy = "Set [tls] certificate and key to PEM files that belong together, with no passphrase."
    if not options.certificate:
        if options.key or options.require:
            raise BadInput("[tls] has no certificate", hint=remedy)
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["postgresql"])
    try:
        context.load_cert_chain(options.certificate, options.key or None, password="")
        own, *_ = _CERTIFICATE.findall(Path(options.certificate).read_text(errors="replace"))
    except (OSError, ValueError) as error:
        raise BadInput(
            f"cannot load {options.certificate} with its key: {error}", hint=remedy
        ) from None
    return Tls(context, ssl.PEM_cert_to_DER_cert(own))
