"""Saves what the runtime has worked out of a prompt's beginning, and restores it from disk."""

import hashlib
import logging
import secrets
import time
from contextlib import suppress
from pathlib import Path

import openai

from nl2sql_catalog.system.endpoint import Endpoint

log = logging.getLogger(__name__)

MOST_BYTES = 2**30
LONGEST_IDLE_SECONDS = 7 * 86_400


class Prefixes:
    """The saved prefixes of one running model, whose runtime holds one prompt at a time.

    A file is named after the model and the prefix's whole text. So it serves only a caller who is
    shown exactly that text, and it holds no question.
    """

    def __init__(self, folder: Path, model_version: str, root_url: str, key: str) -> None:
        self._folder = folder
        self._model_version = model_version
        self._client = Endpoint(root_url, key, {}, "model").client
        self._loaded = ""
        self._tokens = 0
        self._is_useful = True

    async def load(self, prefix: str) -> None:
        """Puts a prefix into the runtime. After a failure here the prompt is just read whole."""
        if prefix == self._loaded or not self._is_useful:
            return
        self._loaded, self._tokens = "", 0
        if not prefix:
            return
        name = hashlib.sha256(f"{self._model_version}\n{prefix}".encode()).hexdigest()
        try:
            if not await self._restore(self._folder / name):
                await self._read(prefix)
                await self._save(self._folder / name)
        except (openai.APIStatusError, OSError) as error:
            log.warning("cannot keep the prompt's beginning in %s: %s", self._folder, error)
        except openai.APIConnectionError:
            return  # The runtime has died, which the question's own call reports.
        self._loaded = prefix

    def note_reuse(self, cached_tokens: int) -> None:
        """Stops saving for a model that takes a prefix but reads it again, as hybrid ones do."""
        if cached_tokens < self._tokens / 2:
            log.info("this model cannot reuse a saved prompt, so none is saved")
            self._is_useful = False
        self._tokens = 0

    async def close(self) -> None:
        await self._client.close()

    async def _restore(self, file: Path) -> bool:
        if not file.exists():
            return False
        try:
            self._tokens = await self._slot("restore", file, "n_restored")
        except openai.APIStatusError:  # It is damaged.
            return False
        file.touch()
        return True

    async def _read(self, prefix: str) -> None:
        body = {"messages": [{"role": "user", "content": prefix}], "max_tokens": 1}
        await self._client.post("/v1/chat/completions", cast_to=object, body=body)

    async def _save(self, file: Path) -> None:
        # Another process may be restoring the same file, and must never find half of it.
        draft = file.with_suffix(f".{secrets.token_hex(4)}")
        try:
            self._tokens = await self._slot("save", draft, "n_saved")
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)
        drop_oldest(self._folder)

    async def _slot(self, action: str, file: Path, count: str) -> int:
        reply = await self._client.post(
            f"/slots/0?action={action}", cast_to=object, body={"filename": file.name}
        )
        return int(reply.get(count, 0)) if isinstance(reply, dict) else 0


def drop_oldest(folder: Path, room: int = MOST_BYTES) -> None:
    """Deletes the files that are out of use, and then the least used until the others fit."""
    with suppress(FileNotFoundError):  # Another process is doing the same.
        for file in sorted(folder.iterdir(), key=lambda file: -file.stat().st_mtime):
            room -= file.stat().st_size
            if room < 0 or time.time() - file.stat().st_mtime > LONGEST_IDLE_SECONDS:
                file.unlink()
