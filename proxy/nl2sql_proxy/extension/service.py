"""Answers the extension, which connects by dblink and puts one question on each connection.

Who asks is fixed by the login. After it, each Query holds a JSON object and gets one back as a
single value. The caller can forge every one of its own.

    extension:  {ask}, {teach, sql} or {forget}; then {results} or {error} for each run, and {} for
                each notice
    service:    {run, lock_timeout}, {notice}, and at last {error} or {done, lock_timeout} with
                {sql, columns} or {outcome}
"""

import asyncio
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from nl2sql_catalog.errors import Nl2sqlError, NotPermitted, revive
from nl2sql_engine.caller import Answer, Rows
from nl2sql_proxy.link.child import Inquiry
from nl2sql_proxy.link.supervisor import Supervisor
from nl2sql_proxy.postgres import messages
from nl2sql_proxy.postgres.handshake import Handshake
from nl2sql_proxy.postgres.scram import Verifier, knows_password
from nl2sql_proxy.settings import Settings
from nl2sql_proxy.wire.asker import FIRST_NOTICE_SECONDS, NOTICE_SECONDS
from nl2sql_proxy.wire.buffer import ProtocolError
from nl2sql_proxy.wire.encodings import codec_for
from nl2sql_proxy.wire.handshake import MAX_EARLY_BYTES, LoginRefused

USER_PREFIX = "nl2sql_extension_"
EXCHANGE_VERSION = 1
_SQLSTATE = re.compile("[0-9A-Z]{5}").fullmatch
_IDENTITY = ("database", "encoding", "login", "role", "session")


class ExtensionCaller:
    def __init__(self, client: Handshake, options: bytes, settings: Settings) -> None:
        self.database, self._encoding, self.login, role, session = _read_identity(options)
        self.vouched_role: str | None = role
        self.connection = f"extension {session}"
        self._client = client
        self._settings = settings
        self._codec = codec_for(self._encoding)
        self._lock_timeout = f"{max(1, round(settings.limits.lock_timeout * 1000))}ms"
        self._activity = "starting"
        self._asked = asyncio.Event()
        self._turn = asyncio.Lock()
        self._requests: asyncio.Queue[dict[str, Any]] = asyncio.Queue(1)

    async def log_in(self, user: str, engine: Supervisor) -> None:
        verifier = (await engine.consult("verifier", [user], self, Inquiry()))["verifier"]
        if not (verifier and await knows_password(self._client, Verifier.parse(verifier))):
            raise LoginRefused(
                "this nl2sql service does not know the extension in this database",
                hint="Install it again with the service's own store, as after a copy or rename.",
            )
        self._client.framer.max_frame_bytes = MAX_EARLY_BYTES
        self._client.send(
            messages.message(b"R", bytes(4))
            # Told its own encoding, dblink does not try to set it.
            + messages.message(b"S", b"client_encoding\0%b\0" % self._encoding.encode())
            + messages.ready(b"I")
        )

    async def serve(self, engine: Supervisor) -> None:
        """Until the question is answered, or the extension hangs up, which stops the work."""
        work = (self._listen(), self._answer(engine), self._send_notices())
        jobs = [asyncio.create_task(job) for job in work]
        try:
            patience = 2 * self._settings.answer.timeout
            await asyncio.wait(jobs, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for job in jobs:
                job.cancel()
            await asyncio.gather(*jobs, return_exceptions=True)

    async def run(self, *queries: str) -> Sequence[Rows]:
        reply = await self._converse({"run": queries, "lock_timeout": self._lock_timeout})
        match reply:
            case {"error": [str(sqlstate), str(message)]} if _SQLSTATE(sqlstate) and _is_text(
                message
            ):
                raise revive(sqlstate, message)
            case {"results": list(results)} if len(results) == len(queries) and _are_rows(results):
                return results
        raise ProtocolError("the extension's reply is malformed")

    def report(self, activity: str) -> None:
        self._activity = activity

    async def _listen(self) -> None:
        while (frame := await self._client.wait_for(self._client.framer.next_frame)).tag == b"Q":
            self._requests.put_nowait(json.loads(frame.body[:-1].decode(self._codec, "replace")))

    async def _answer(self, engine: Supervisor) -> None:
        request = await self._requests.get()
        job = next((job for job in ("teach", "forget") if job in request), "ask")
        texts = [None if request.get(key) is None else str(request[key]) for key in (job, "sql")]
        self._asked.set()
        try:
            if self._settings.has_policy(self.login):
                raise NotPermitted(
                    "a login with a policy cannot ask through the extension",
                    hint="Connect through the nl2sql proxy, which can enforce the policy.",
                )
            result = await engine.consult(job, texts, self, Inquiry())
            for remark in Answer(**result).remarks if job == "ask" else ():
                await self._converse({"notice": remark})
            last = {key: result.get(key) for key in ("sql", "columns", "outcome")} | {"done": True}
        except Nl2sqlError as error:
            last = {"error": error.sqlstate, "message": error.message, "hint": error.hint}
        async with self._turn:
            self._send(last | {"lock_timeout": self._lock_timeout})

    async def _send_notices(self) -> None:
        await self._asked.wait()
        began, pause = time.monotonic(), FIRST_NOTICE_SECONDS
        while True:
            await asyncio.sleep(pause)
            waited, pause = time.monotonic() - began, NOTICE_SECONDS
            await self._converse({"notice": f"nl2sql: {self._activity} ({waited:.0f} s)"})

    async def _converse(self, message: Mapping[str, object]) -> dict[str, Any]:
        async with self._turn:
            self._send(message)
            return await self._requests.get()

    def _send(self, message: Mapping[str, object]) -> None:
        self._client.send(messages.one_text(json.dumps(message).encode()) + messages.ready(b"I"))


def _is_text(value: object) -> bool:
    return isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value)


def _are_rows(value: object, depth: int = 3) -> bool:
    if depth == 0:
        return value is None or _is_text(value)
    return isinstance(value, list) and all(_are_rows(item, depth - 1) for item in value)


def _read_identity(options: bytes) -> list[str]:
    try:
        identity = json.loads(bytes.fromhex(options.decode()))
        version, fields = identity["version"], [str(identity[key]) for key in _IDENTITY]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise ProtocolError("this login is only for the nl2sql extension") from None
    if version != EXCHANGE_VERSION:
        raise LoginRefused(
            "the extension is newer than this nl2sql service", hint="Upgrade the service."
        )
    return fields
