"""Health, readiness and metrics. They need no sign-in, and tell nothing of users or data."""

import asyncio
import math
import time
from collections.abc import Coroutine
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.background import detach
from nl2sql_proxy.api.web.context import AppState
from nl2sql_proxy.api.web.metrics import Metrics
from nl2sql_proxy.databases.base import check_reachable
from nl2sql_proxy.drift.scores import Scores

PROBE_SECONDS = 2


class Readiness(BaseModel):
    """Whether the database and the store can be reached."""

    database: bool
    store: bool


class _Prober:
    """A check of the database and the store that runs at most once in two seconds."""

    def __init__(self, app_state: AppState, metrics: Metrics) -> None:
        self._app_state, self._metrics = app_state, metrics
        self._probe: asyncio.Task[Readiness] | None = None
        self._began = 0.0

    async def readiness(self) -> Readiness:
        if self._probe is None or time.monotonic() - self._began > PROBE_SECONDS:
            self._probe, self._began = detach(self._look()), time.monotonic()
        return await asyncio.shield(self._probe)

    async def _look(self) -> Readiness:
        reaching = check_reachable(self._app_state.database, self._app_state.settings)
        database, store = await asyncio.gather(_succeeds(reaching), _succeeds(self._read_drift()))
        self._metrics.up.labels("database").set(database)
        self._metrics.up.labels("store").set(store)
        return Readiness(database=database, store=store)

    async def _read_drift(self) -> None:
        app_state = self._app_state
        status = await Scores(app_state.store, app_state.source, app_state.settings.drift).status()
        for of in ("baseline", "recent"):
            self._metrics.drift.labels(of).set(math.nan if status[of] is None else status[of])
        self._metrics.incident.set(any(not each["closed_at"] for each in status["incidents"]))


async def _succeeds(work: Coroutine[Any, Any, None]) -> bool:
    try:
        # Shielded, since it may be the one that is starting the embedded store.
        await asyncio.wait_for(asyncio.shield(detach(work)), PROBE_SECONDS)
    except (Nl2sqlError, TimeoutError):
        return False
    return True


def make_router(app_state: AppState, metrics: Metrics) -> APIRouter:
    router, prober = APIRouter(tags=["monitoring"]), _Prober(app_state, metrics)

    @router.head("/healthz", include_in_schema=False)
    @router.get("/healthz")
    async def health() -> dict[str, bool]:
        """The relay and the engine are running."""
        return {"alive": True}

    @router.head("/readyz", include_in_schema=False)
    @router.get("/readyz", responses={503: {"model": Readiness}})
    async def readiness(response: Response) -> Readiness:
        """503 without the database. Without the store, plain SQL still works, so that is 200."""
        found = await prober.readiness()
        response.status_code = 200 if found.database else 503
        return found

    @router.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        await prober.readiness()
        return Response(metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router
