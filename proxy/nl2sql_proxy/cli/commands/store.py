"""`nl2sql store` exports a backup of the store, or imports one."""

import asyncio
import logging
import os
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.store.backup import OPENING, export_store, import_store
from nl2sql_catalog.store.store import Store
from nl2sql_proxy.assembly import open_store
from nl2sql_proxy.config.settings import Settings

log = logging.getLogger(__name__)


def run(arguments: Namespace, settings: Settings) -> None:
    try:
        counts = asyncio.run(_run(arguments.action, arguments.file, settings))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInput(
            f"cannot use {arguments.file}: {error.strerror}", hint="Check its path, and the disk."
        ) from None
    listed = ", ".join(f"{count} {what}" for what, count in counts.items())
    log.info("%s: %s", "exported" if arguments.action == "export" else "added", listed)


async def _run(action: str, file: Path | None, settings: Settings) -> Counter[str]:
    async with open_store(settings) as store:
        if action == "export":
            return await (_export_to(file, store) if file else export_store(store, sys.stdout))
        with file.open("rb") if file else sys.stdin.buffer as lines:
            return await import_store(store, lines)


async def _export_to(file: Path, store: Store) -> Counter[str]:
    """Writes a backup that only its owner can read, and that replaces an old one only whole."""
    if file.exists() and not (file.is_file() and _is_backup(file)):
        raise BadInput(f"{file} is there, and is no backup", hint="Name another file.")
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        (draft := Path(folder, file.name)).touch(0o600)
        with draft.open("w") as output:
            counts = await export_store(store, output)
            output.flush()
            os.fsync(output)
        draft.replace(file)
    return counts


def _is_backup(file: Path) -> bool:
    with file.open("rb") as old:
        return OPENING.encode().startswith(old.read(len(OPENING)))
