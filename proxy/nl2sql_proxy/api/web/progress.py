"""Streams the progress of some work, and then its outcome, as lines of JSON."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from nl2sql_catalog.system.background import detach
from nl2sql_proxy.api.web.bodies import Failure
from nl2sql_proxy.logs import for_user

HEARTBEAT_SECONDS = 5
AS_LINES: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"application/x-ndjson": {}}}},
}

Report = Callable[[str], object]
Work = Callable[[Report], Coroutine[Any, Any, BaseModel]]


def with_progress(work: Work) -> StreamingResponse:
    unbuffered = {"x-accel-buffering": "no"}
    return StreamingResponse(_lines(work), media_type="application/x-ndjson", headers=unbuffered)


async def _lines(work: Work) -> AsyncIterator[str]:
    news: asyncio.Queue[str | None] = asyncio.Queue()
    working = detach(work(news.put_nowait))
    working.add_done_callback(lambda _: news.put_nowait(None))
    activity: str | None = "starting"
    try:
        while activity is not None:
            yield json.dumps({"progress": activity}) + "\n"
            with suppress(TimeoutError):  # Said again, so that no proxy takes us for dead.
                activity = await asyncio.wait_for(news.get(), HEARTBEAT_SECONDS)
        outcome = working.result()
        text = outcome.model_dump_json()
        yield f"{text}\n" if isinstance(outcome, Failure) else f'{{"answer": {text}}}\n'
    except Exception as error:
        yield Failure.of(for_user(error, "a request")).model_dump_json() + "\n"
    finally:
        working.cancel()
