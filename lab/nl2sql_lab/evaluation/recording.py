"""Keeps a model's replies, so that a run can resume, and a repeat costs only what has changed."""

import hashlib
import json
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nl2sql_catalog.errors import OverLimit
from nl2sql_engine.model.base import Model, PromptTooLong, Reply, Report, Request
from nl2sql_engine.prompts.templates import without_date


class RecordedModel:
    """A `Model` that stores another model's replies on disk, and replays them."""

    def __init__(self, model: Model, identity: str, folder: Path, *, replays: bool) -> None:
        self.schema_tokens = model.schema_tokens
        self.is_small = model.is_small
        self.seconds_saved = 0.0
        """What the replayed replies took when they were made."""
        self._model = model
        self._identity = identity
        self._folder = folder
        self._replays = replays

    async def prepare(self) -> None:
        """Does nothing, since the model is loaded only once a reply is missing."""

    async def close(self) -> None:
        await self._model.close()

    async def complete(self, request: Request, report: Report) -> Reply:
        asked = [self._identity, without_date(request.text), request.sample, request.grammar]
        key = hashlib.sha256(json.dumps(asked).encode()).hexdigest()
        file = self._folder / f"{key}.json"
        if self._replays and (record := _read(file)):
            self.seconds_saved += record["seconds"]
        else:
            record = await self._record(request, report)
            self._folder.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(record))
            draft.rename(file)
        if "reply" not in record:
            raise OverLimit(record["error"], hint=record["hint"])
        fields = dict(record["reply"])
        if "chances" in fields:  # The field's name in the files of release 372bf91.
            fields["token_probabilities"] = fields.pop("chances")
        return Reply(**fields)

    async def _record(self, request: Request, report: Report) -> dict[str, Any]:
        began = time.perf_counter()
        await self._model.prepare()
        self.seconds_saved -= time.perf_counter() - began  # Loading belongs to no question.
        began = time.perf_counter()
        record: dict[str, Any]
        try:
            record = {"reply": asdict(await self._model.complete(request, report))}
        except PromptTooLong:
            raise
        except OverLimit as error:  # The slowest replies are those that never end.
            record = {"error": error.message, "hint": error.hint}
        return record | {"seconds": time.perf_counter() - began}


def _read(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_text()))
    except (OSError, ValueError):
        return {}
