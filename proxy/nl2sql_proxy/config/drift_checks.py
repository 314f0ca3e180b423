"""Checks the [drift] settings. The relay does so too, and does without the engine's libraries."""

from base64 import b64decode
from urllib.parse import urlsplit

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.config.settings import DriftOptions

FEWEST_SCORES, MOST_SCORES = 5, 10_000
SHORTEST_SECRET = 16


def signing_key(secret: str) -> bytes:
    """Returns the key in a secret, which Standard Webhooks writes as whsec_ and base64."""
    encoded = secret.removeprefix("whsec_")
    return secret.encode() if encoded == secret else b64decode(encoded, validate=True)


def check_drift(options: DriftOptions) -> None:
    if not all(FEWEST_SCORES <= size <= MOST_SCORES for size in (options.baseline, options.window)):
        raise BadInput(
            "[drift] baseline or window has an unusable value",
            hint=f"Each must be from {FEWEST_SCORES} to {MOST_SCORES}.",
        )
    if not (options.drop and options.share):
        raise BadInput("[drift] drop or share is 0", hint="Each must be above 0.")
    if not options.webhook:
        return
    try:
        url = urlsplit(options.webhook)
        is_url = url.scheme in ("http", "https") and url.hostname and url.port != 0
        is_usable = is_url and len(signing_key(options.webhook_secret)) >= SHORTEST_SECRET
    except ValueError:
        is_usable = False
    if not is_usable:
        raise BadInput(
            "[drift] webhook or webhook_secret has an unusable value",
            hint=f"Give an http or https URL, and a secret of at least {SHORTEST_SECRET} bytes.",
        )
