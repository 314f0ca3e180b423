"""Tells `nl2sql status` what a running proxy is doing, through a socket in its home folder.

The folder's permissions decide who may ask. It works while the store or the engine is down.
"""

import asyncio
import json
import logging
import os
import secrets
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, chdir, suppress
from pathlib import Path
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.caller import Origin, Rows
from nl2sql_engine.databases.identity import Identity
from nl2sql_proxy.link.client import ClientInfo, EngineClient
from nl2sql_proxy.link.requests import EngineStatus
from nl2sql_proxy.protocols.common.proxy import Proxy

log = logging.getLogger(__name__)

ENGINE_SECONDS = 3
Status = dict[str, Any]


class _Operator(EngineClient):
    """The engine's client for a request that belongs to no connection."""

    async def run(self, *queries: str) -> Sequence[Rows]:
        raise Nl2sqlError("the status needs no query")

    def notify(self, text: str) -> None:
        """Does nothing, since nobody is connected."""


def _folder() -> Path:
    folder = home_folder() / "running"
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@asynccontextmanager
async def reporting_status(proxy: Proxy, listen: str, database: str) -> AsyncIterator[None]:
    began = time.time()

    async def report(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        own = {"listen": listen, "database": database, "pid": os.getpid()}
        status = own | {"seconds": round(time.time() - began)} | await _status(proxy)
        writer.write(json.dumps(status).encode())
        writer.close()

    name = f"{secrets.token_hex(8)}.socket"
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            with chdir(_folder()):  # A socket's path may have only about 100 bytes.
                listener.bind(name)
        except OSError as error:
            log.warning("`nl2sql status` will not find this proxy: %s", error.strerror)
            yield
            return
        server = await asyncio.start_unix_server(report, sock=listener.dup())
        try:
            yield
        finally:
            server.close()
            with suppress(OSError, Nl2sqlError):
                (_folder() / name).unlink()


async def _status(proxy: Proxy) -> Status:
    connections = [
        {
            "login": session.client.login,
            "database": session.client.database,
            "address": session.origin.address,
            "application": session.origin.application,
            "state": "asking" if session.is_asking else "idle" if session.is_at_rest else "busy",
            "guarded": session.client.is_guarded,
            "seconds": round(time.time() - began),
        }
        for session, began in proxy.sessions.items()
    ]
    operator = _Operator(proxy.engine, ClientInfo("", "", None, False, Identity(("",)), Origin()))
    of_engine: Status = {"engine": "down", "questions": [], "models": [], "indexes": []}
    with suppress(Nl2sqlError, TimeoutError):
        async with asyncio.timeout(ENGINE_SECONDS):
            of_engine = {"engine": "up"} | await operator.submit_with_notices(EngineStatus())
    return {"connections": connections} | of_engine


def read_statuses() -> list[Status]:
    """Asks each proxy that runs with this home folder."""
    statuses = []
    for file in sorted(_folder().glob("*.socket")):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2 * ENGINE_SECONDS)
            try:
                with chdir(file.parent):
                    connection.connect(file.name)
                statuses.append(json.load(connection.makefile("rb")))
            except (ConnectionRefusedError, FileNotFoundError):
                continue  # Its proxy was killed.
            except (OSError, ValueError) as error:
                raise Nl2sqlError(
                    f"a proxy does not tell its status: {error}",
                    hint="Run this as the proxy's user, and see the proxy's log.",
                ) from None
    return sorted(statuses, key=lambda status: status["listen"])
