"""The model that runs on this machine, in a child process that is restarted when it dies."""

import asyncio
import json
import logging
import os
import secrets
import socket
import sys
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from nl2sql_catalog.errors import EndpointDown, Unavailable
from nl2sql_catalog.system.background import current_activity, detach, in_thread
from nl2sql_catalog.system.folders import make_folder
from nl2sql_catalog.system.machine import usable_cores
from nl2sql_engine.model.base import Reply, Report, Request
from nl2sql_engine.model.embedded.prefixes import Prefixes, drop_oldest
from nl2sql_engine.model.embedded.weights import fetch_weights, find_weights
from nl2sql_engine.model.endpoint import SMALL_SCHEMA_TOKENS, EndpointModel
from nl2sql_engine.options import ModelOptions

log = logging.getLogger(__name__)

CONTEXT_TOKENS = 8192


class EmbeddedModel:
    """The `Model` that llama.cpp serves from a child process on this machine."""

    schema_tokens = SMALL_SCHEMA_TOKENS
    is_small = True

    def __init__(self, options: ModelOptions, home: Path, section: str = "model") -> None:
        self._section = section
        self._options = options
        self._log_file = home / f"{section}.log"
        self._prefix_folder = home / "prefixes"
        self._prefixes: Prefixes | None = None
        self._turn = asyncio.Lock()
        """Keeps a prefix in the runtime until the prompt that needs it has been answered."""
        self._warming: asyncio.Task[None] | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._endpoint: EndpointModel | None = None
        self._starting: asyncio.Task[EndpointModel] | None = None

    def __str__(self) -> str:
        return f"embedded, {find_weights(self._options.name) or 'not downloaded yet'}"

    async def prepare(self) -> None:
        await self._running(lambda activity: None)

    def warm(self, prefix: str) -> None:
        """Begins to read a prefix that questions will need. Any question interrupts that."""
        self._stop_warming()
        self._warming = detach(self._warm(prefix))

    async def complete(self, request: Request, report: Report) -> Reply:
        endpoint = await self._running(report)
        self._stop_warming()
        try:
            report("waiting for the model")
            async with self._turn:
                assert self._prefixes
                await self._prefixes.load(request.preamble)
                reply = await endpoint.complete(request, report)
                self._prefixes.note_reuse(reply.cached_tokens)
                return reply
        except Unavailable as error:
            raise EndpointDown(
                f"the embedded model failed: {error.message}",
                hint=f"Ask again, which restarts it if need be. Its log is {self._log_file}.",
            ) from error

    async def close(self) -> None:
        self._stop_warming()
        if self._starting:
            self._starting.cancel()
        await self._stop()

    async def _warm(self, prefix: str) -> None:
        await self.prepare()
        async with self._turn:
            assert self._prefixes
            await self._prefixes.load(prefix)

    def _stop_warming(self) -> None:
        if self._warming:
            self._warming.cancel()

    async def _running(self, report: Report) -> EndpointModel:
        if self._endpoint and self._process and self._process.returncode is None:
            return self._endpoint
        # The start outlives the question that began it, so a long download does finish.
        if self._starting is None or self._starting.done():
            self._starting = detach(self._start())
        starting = self._starting
        while not starting.done():
            report(current_activity() or "loading the model")
            await asyncio.wait([starting], timeout=1)
        return starting.result()

    async def _stop(self) -> None:
        endpoint, self._endpoint = self._endpoint, None
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._process.wait()
        if endpoint and self._prefixes:
            await endpoint.close()
            await self._prefixes.close()

    async def _start(self) -> EndpointModel:
        await self._stop()
        weights = await in_thread(lambda: fetch_weights(self._options.name, self._section))
        log.info("loading the embedded model %s", weights.name)
        key, port = secrets.token_hex(16), _free_port()
        make_folder(self._prefix_folder, "NL2SQL_HOME", mode=0o700)
        drop_oldest(self._prefix_folder)
        orders = {
            "prefixes": str(self._prefix_folder),
            "weights": str(weights),
            "port": port,
            "key": key,
            "context": CONTEXT_TOKENS,
            "threads": self._options.threads or usable_cores(),
        }
        with self._log_file.open("wb") as log_file:
            self._process = process = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                "-m",
                "nl2sql_engine.model.embedded.runtime",
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=log_file,
                start_new_session=True,
                # Threads that spin while they wait collapse once other work takes a core.
                env={"OMP_WAIT_POLICY": "passive", **os.environ},
            )
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(orders).encode() + b"\n")
        while (line := await process.stdout.readline()) != b"ready\n":
            if not line:
                raise EndpointDown(
                    f"cannot load the model {weights}",
                    hint=f"It must be a whole GGUF file that fits in memory. See {self._log_file}.",
                )
        file = weights.stat()
        model_version = f"{weights} {file.st_size} {file.st_mtime_ns} {version('xllamacpp')}"
        root_url = f"http://127.0.0.1:{port}"
        self._prefixes = Prefixes(self._prefix_folder, model_version, root_url, key)
        self._endpoint = EndpointModel(
            replace(
                self._options,
                url=f"{root_url}/v1",
                name=weights.stem,
                api_key=key,
                headers={},
                small=True,
            ),
            self._section,
        )
        return self._endpoint


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
