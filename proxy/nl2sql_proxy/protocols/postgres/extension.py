"""Answers the extension, which connects by dblink and puts one question on each connection.

Who asks is fixed by the login. After it, each Query holds a JSON object and gets one back as a
single value. The caller can forge every one of its own.

    extension:  {ask, values}, {teach, sql}, {forget}, {flag, reason} or a listing's name with its
                words; then {results} or {error} for each run, and {} for each notice
    service:    {run, lock_timeout}, {notice}, and at last {error} or {done, lock_timeout} with
                {sql, columns}, {outcome} or {rows}
"""

import asyncio
import json
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from nl2sql_catalog.errors import BadInput, Nl2sqlError, NotPermitted, revive
from nl2sql_engine.caller import Origin, Rows
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.parameters import as_value
from nl2sql_proxy.link.client import FIRST_NOTICE_SECONDS, NOTICE_SECONDS, ClientInfo, EngineClient
from nl2sql_proxy.link.requests import Flag, Forget, Teach
from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.common.encodings import codec_for
from nl2sql_proxy.protocols.common.handshake import MAX_EARLY_BYTES, LoginRefused
from nl2sql_proxy.protocols.common.proxy import Proxy
from nl2sql_proxy.protocols.postgres import messages, tags
from nl2sql_proxy.protocols.postgres.handshake import Handshake
from nl2sql_proxy.protocols.postgres.scram import Verifier, knows_password
from nl2sql_proxy.protocols.postgres.state import IDLE
from nl2sql_proxy.statements.listings import LISTINGS

USER_PREFIX = "nl2sql_extension_"
EXCHANGE_VERSION = 1
_SQLSTATE = re.compile("[0-9A-Z]{5}").fullmatch
_IDENTITY = ("database", "encoding", "login", "role", "session")


class ExtensionCaller(EngineClient):
    """The engine's client for one connection of the extension, which runs the engine's queries."""

    def __init__(self, client: Handshake, options: bytes, proxy: Proxy) -> None:
        database, self._encoding, login, role, session = _read_identity(options)
        origin, settings = Origin(client.address, "extension"), proxy.settings
        super().__init__(
            proxy.engine, ClientInfo(database, login, None, False, Identity((login,)), origin)
        )
        self._proxy = proxy
        self.verified_role = role
        self.connection = f"extension {session}"
        self._client = client
        self._settings = settings
        self._codec = codec_for(self._encoding)
        self._lock_timeout = f"{max(1, round(settings.limits.lock_timeout * 1000))}ms"
        self._asked = asyncio.Event()
        self._turn = asyncio.Lock()
        self._requests: asyncio.Queue[dict[str, Any]] = asyncio.Queue(1)

    async def log_in(self, user: str) -> None:
        verifier = await self.extension_verifier(user)
        if not (verifier and await knows_password(self._client, Verifier.parse(verifier))):
            raise LoginRefused(
                "this nl2sql service does not know the extension in this database",
                hint="Install it again with the service's own store, as after a copy or rename.",
            )
        self._client.framer.max_frame_bytes = MAX_EARLY_BYTES
        self._client.send(
            messages.message(tags.AUTHENTICATION, bytes(4))
            # Told its own encoding, dblink does not try to set it.
            + messages.message(
                tags.PARAMETER_STATUS, b"client_encoding\0%b\0" % self._encoding.encode()
            )
            + messages.ready(IDLE)
        )

    async def serve(self) -> None:
        """Runs until the question is answered, or the extension hangs up, which stops the work."""
        work = (self._listen(), self._answer(), self._send_notices())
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

    def notify(self, text: str) -> None:
        """Does nothing: here a notice must wait for its turn, which `_send_notices` does."""

    async def _listen(self) -> None:
        while (
            frame := await self._client.wait_for(self._client.framer.next_frame)
        ).tag == tags.QUERY:
            text = frame.body[:-1].decode(self._codec, "replace")
            self._requests.put_nowait(json.loads(text, parse_float=str))  # It loses no digit.

    async def _answer(self) -> None:
        request = await self._requests.get()
        self._asked.set()
        last: dict[str, object]
        try:
            if (await self._proxy.identify(self.database, [self.login], self.origin)).policy:
                raise NotPermitted(
                    "a login with a policy cannot ask through the extension",
                    hint="Connect through the nl2sql proxy, which can enforce the policy.",
                )
            last = {"done": True} | await self._result(request)
        except Nl2sqlError as error:
            last = {"error": error.sqlstate, "message": error.message, "hint": error.hint}
        async with self._turn:
            self._send(last | {"lock_timeout": self._lock_timeout})

    async def _result(self, request: Mapping[str, object]) -> dict[str, object]:
        texts = {key: None if value is None else str(value) for key, value in request.items()}
        if "teach" in texts:
            return {"outcome": await self._submit(Teach(texts["teach"], texts.get("sql")))}
        if "forget" in texts:
            return {"outcome": await self._submit(Forget(texts["forget"]))}
        if "flag" in texts:
            return {"outcome": await self._submit(Flag(texts["flag"], texts.get("reason")))}
        for name in LISTINGS.keys() & texts.keys():
            return {"rows": (await self._submit(LISTINGS[name].request(texts[name]))).listed}
        try:
            values = (
                list(map(as_value, given))
                if isinstance(given := request.get("values"), list)
                else []
            )
        except ValueError:
            raise BadInput(
                "a value must be a scalar or an array", hint="Write a list as ARRAY[...]."
            ) from None
        answer = await self.ask(texts.get("ask") or "", arguments=values)
        for remark in answer.remarks:
            await self._converse({"notice": remark})
        return {"sql": answer.sql, "columns": answer.columns}

    async def _send_notices(self) -> None:
        await self._asked.wait()
        began, pause = time.monotonic(), FIRST_NOTICE_SECONDS
        while True:
            await asyncio.sleep(pause)
            pause = NOTICE_SECONDS
            await self._converse({"notice": self._progress(began)})

    async def _converse(self, message: Mapping[str, object]) -> dict[str, Any]:
        async with self._turn:
            self._send(message)
            return await self._requests.get()

    def _send(self, message: Mapping[str, object]) -> None:
        self._client.send(messages.one_text(json.dumps(message).encode()) + messages.ready(IDLE))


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
