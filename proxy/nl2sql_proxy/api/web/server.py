"""Serves the application on the socket that the relay holds."""

import asyncio
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from nl2sql_engine.engine import Engine
from nl2sql_proxy.api.web.application import make_application
from nl2sql_proxy.api.web.context import AppState
from nl2sql_proxy.api.web.metrics import Metrics
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import Database

KEEP_ALIVE_SECONDS = 75  # Longer than a load balancer's usual minute.


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The relay says when to stop.


def _impatient(seconds: float) -> type[H11Protocol]:
    class Impatient(H11Protocol):
        """Uvicorn would keep a connection for ever that never finishes its request."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._timer = self.loop.call_later(seconds, self._look, False)

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

        def _look(self, waited_on: object) -> None:
            is_ours = self.conn.their_state not in (h11.IDLE, h11.SEND_BODY)
            is_waiting = not (is_ours or self.timeout_keep_alive_task)
            if is_waiting and waited_on is self.cycle:
                self.transport.abort()
            self._timer = self.loop.call_later(seconds, self._look, is_waiting and self.cycle)

    return Impatient


class WebServer:
    """The HTTP server inside the worker."""

    def __init__(self, database: Database, settings: Settings, engine: Engine) -> None:
        self.metrics = Metrics(engine)
        tls = settings.tls
        config = uvicorn.Config(
            make_application(AppState(database, settings, engine, engine.store), self.metrics),
            http=_impatient(settings.limits.login_timeout / 2),
            lifespan="off",
            ws="none",
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.http.trusted_proxies),
            forwarded_allow_ips=list(settings.http.trusted_proxies),
            limit_concurrency=settings.limits.connections + 1,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=int(
                settings.answer.timeout + settings.limits.statement_timeout
            ),
            ssl_certfile=tls.certificate if settings.has_https else None,
            ssl_keyfile=tls.key or None if settings.has_https else None,
        )
        self._server = _Uvicorn(config)

    def retire(self) -> None:
        """Takes no more requests, and finishes those in progress."""
        self._server.should_exit = True

    async def run(self, listening: socket.socket, on_end: Callable[[], None]) -> None:
        await self._server.serve([listening])
        on_end()
