"""The users of an SQLite file, from the settings."""

import hmac
import unicodedata
from contextlib import suppress

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.protocols.postgres.scram import Verifier

ITERATIONS = 4096
_NAME_USERS = 'Under [sqlite.users], write alice = "her password".'


def needs_users(risk: str) -> BadInput:
    return BadInput(f"the settings name no users, so {risk}", hint=_NAME_USERS)


def verifier_of(user: str, password: str) -> Verifier:
    if not password.startswith("SCRAM-SHA-256$") and password:
        return Verifier.of(unicodedata.normalize("NFKC", password), ITERATIONS)
    with suppress(ValueError, TypeError):
        if len((verifier := Verifier.parse(password)).stored_key) == 32:
            return verifier
    raise BadInput(f"[sqlite.users]: {user} has no usable password or verifier", hint=_NAME_USERS)


def is_password(typed: str, user: str, stored: str) -> bool:
    known = verifier_of(user, stored)
    given = Verifier.of(unicodedata.normalize("NFKC", typed), known.iterations, known.salt)
    return hmac.compare_digest(given.stored_key, known.stored_key)
