"""Where state and downloads live, and locks between the processes that share them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nl2sql_catalog.errors import BadInput


def home_folder() -> Path:
    if named := os.environ.get("NL2SQL_HOME"):
        return make_folder(Path(named).expanduser().absolute(), "NL2SQL_HOME", mode=0o700)
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return make_folder(Path(state) / "nl2sql", "NL2SQL_HOME", mode=0o700)


def cache_folder() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return make_folder(Path(cache).absolute() / "nl2sql", "XDG_CACHE_HOME", mode=0o755)


def make_folder(folder: Path, variable: str, *, mode: int) -> Path:
    remedy = f"Set {variable} to a folder that you can write to."
    try:
        folder.mkdir(mode=mode, parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot create {folder}: {error.strerror}", hint=remedy) from error
    if not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write to {folder}", hint=remedy)
    return folder


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Holds a lock between processes. The kernel frees it if its holder is killed."""
    with lock_file.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
