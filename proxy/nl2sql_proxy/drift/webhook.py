"""Delivers each incident once, signed as Standard Webhooks asks. Any replica may do so."""

import asyncio
import hmac
import json
import logging
import time
from base64 import b64encode
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

import httpx2

from nl2sql_catalog.store.store import Store
from nl2sql_proxy.config.drift_checks import signing_key
from nl2sql_proxy.config.settings import DriftOptions

log = logging.getLogger(__name__)

SEND_SECONDS = 10
LONGEST_PAUSE = 3600
MOST_TRIES = 36  # About a day.

# The claim outlasts the try, so that no other replica sends it meanwhile.
_CLAIM = f"""UPDATE nl2sql_live.incidents
SET tries = tries + 1, next_try_at = now() + interval '{3 * SEND_SECONDS} seconds'
WHERE id = (
    SELECT id FROM nl2sql_live.incidents
    WHERE source = $1 AND delivered_at IS NULL AND tries < {MOST_TRIES} AND next_try_at <= now()
      AND opened_at > now() - interval '2 days'
    ORDER BY opened_at LIMIT 1 FOR UPDATE SKIP LOCKED)
RETURNING *"""
_SETTLE = f"""UPDATE nl2sql_live.incidents SET delivered_at = CASE WHEN $2 THEN now() END,
    next_try_at = now() + least(2 ^ (tries - 1), {LONGEST_PAUSE}) * interval '1 second'
WHERE id = $1"""


async def deliver_due(store: Store, source: str, options: DriftOptions) -> None:
    async with store.connection() as connection:
        incident = await connection.fetchrow(_CLAIM, source)
    if incident:
        failure = await _send(dict(incident), options)
        if failure:
            log.warning("try %d of the drift webhook failed: %s", incident["tries"], failure)
        async with store.connection() as connection:
            await connection.execute(_SETTLE, incident["id"], not failure)


async def _send(incident: Mapping[str, Any], options: DriftOptions) -> str:
    """Posts an incident, and returns why that failed, if it did. The URL may be a secret."""
    id, now = str(incident["id"]), str(int(time.time()))
    data = {key: round(incident[key], 3) for key in ("baseline", "recent")}
    body = json.dumps(
        {
            "type": "drift.detected",
            "timestamp": incident["opened_at"].isoformat(),
            "data": {"source": incident["source"], **data},
        }
    )
    signature = hmac.digest(
        signing_key(options.webhook_secret), f"{id}.{now}.{body}".encode(), "sha256"
    )
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }
    is_remote = urlsplit(options.webhook).hostname not in ("localhost", "127.0.0.1", "::1")
    try:
        async with (
            asyncio.timeout(SEND_SECONDS),
            httpx2.AsyncClient(trust_env=is_remote, timeout=None) as client,
            client.stream("POST", options.webhook, content=body, headers=headers) as response,
        ):
            return "" if response.is_success else f"status {response.status_code}"
    except Exception as error:  # A web proxy or certificate in the environment can fail in any way.
        return type(error).__name__
