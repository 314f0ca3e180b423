"""Loads the certificate that clients see."""

import ipaddress
import os
import re
import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.system.folders import exclusive, home_folder
from nl2sql_proxy.config.settings import TlsOptions

VALID_DAYS = 3650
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
    for setting, file in (("certificate", options.certificate), ("key", options.key)):
        if file and not os.access(file, os.R_OK):
            raise BadInput(f"[tls] {setting}: cannot read {file}", hint=remedy)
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


def generated_tls() -> Tls | None:
    """Loads a self-signed certificate. It is made once and kept, so that clients can pin it."""
    certificate, key = home_folder() / "proxy.crt", home_folder() / "proxy.key"
    with exclusive(home_folder() / "proxy.crt.lock"):
        if not (certificate.exists() and key.exists()):
            _generate(certificate, key)
    return load_tls(TlsOptions(str(certificate), str(key)))


def _generate(certificate_file: Path, key_file: Path) -> None:
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "nl2sql")])
    hosts: list[x509.GeneralName] = [x509.DNSName("localhost")]
    hosts += [x509.IPAddress(ipaddress.ip_address(own)) for own in ("127.0.0.1", "::1")]
    if socket.gethostname().isascii():
        hosts.append(x509.DNSName(socket.gethostname()))
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=VALID_DAYS))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    with open(key_file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as private:
        private.write(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    certificate_file.write_bytes(certificate.public_bytes(pem))
