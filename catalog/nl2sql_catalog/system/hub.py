"""Downloads from a model hub that survive interruption.

The hub's own client starts a file afresh in each process, which is painful at several gigabytes.
"""

import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2
import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.system.background import progress_bar
from nl2sql_catalog.system.folders import cache_folder, exclusive

log = logging.getLogger(__name__)
huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY = True

ATTEMPTS_WITHOUT_PROGRESS = 3
SMALL_FILE_BYTES = 20_000_000


class HubRefused(Unavailable):
    """The hub answered, but does not serve this repository or file to us."""


@dataclass(frozen=True)
class RemoteFile:
    """A file on the model hub, with what is needed to download and verify it."""

    name: str
    url: str
    size: int
    sha256: str | None


def repository_folder(repository: str) -> Path:
    return cache_folder() / "models" / repository.replace("/", "--")


def list_files(repository: str) -> list[str]:
    with _hub_errors(repository):
        siblings = huggingface_hub.model_info(repository, timeout=30).siblings
    return [sibling.rfilename for sibling in siblings or ()]


def download(repository: str, names: Sequence[str], purpose: str) -> Path:
    """Fetches the files that are not here yet. If all are here, the hub is not contacted."""
    folder = repository_folder(repository)
    if all((folder / name).exists() for name in names):
        return folder
    with _hub_errors(repository):
        files = [_locate(repository, name) for name in names if not (folder / name).exists()]
        folder.mkdir(parents=True, exist_ok=True)
        with exclusive(folder / ".download.lock"):
            files = [file for file in files if not (folder / file.name).exists()]
            _check_room(folder, files)
            size = describe_size(sum(file.size for file in files))
            log.info("downloading %s, %s (%s), into %s", purpose, repository, size, folder)
            for file in files:
                _fetch(file, folder / file.name, purpose)
    return folder


def describe_size(size: int) -> str:
    if size < 1e6:
        return "under 1 MB"
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _locate(repository: str, name: str) -> RemoteFile:
    url = huggingface_hub.hf_hub_url(repository, name)
    found = huggingface_hub.get_hf_file_metadata(url, timeout=30)
    # The tag of a large file is its SHA-256; that of a small one is a git hash.
    sha256 = found.etag if re.fullmatch("[0-9a-f]{64}", found.etag or "") else None
    return RemoteFile(name, url, found.size or 0, sha256)


def _partial(target: Path) -> Path:
    return target.with_name(target.name + ".part")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _check_room(folder: Path, files: Sequence[RemoteFile]) -> None:
    needed = sum(file.size - _size(_partial(folder / file.name)) for file in files)
    if needed > (free := shutil.disk_usage(folder).free):
        raise Unavailable(
            f"the download needs {describe_size(needed)}; {folder} has {describe_size(free)} free",
            hint="Free some space, or set XDG_CACHE_HOME to a folder on a larger disk.",
        )


def _fetch(file: RemoteFile, target: Path, purpose: str) -> None:
    partial = _partial(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    if file.sha256 is None:
        partial.unlink(missing_ok=True)  # Nothing would show that it came from another revision.
    stalls = 0
    while (had := _size(partial)) < file.size:
        try:
            _append(file, partial, purpose)
        except httpx2.TransportError as error:
            log.warning("the download of %s broke off (%s); resuming", file.name, error)
        stalls = stalls + 1 if _size(partial) <= had else 0
        if stalls == ATTEMPTS_WITHOUT_PROGRESS:
            raise httpx2.TransportError(f"{file.name} stopped arriving")
    with partial.open("a+b") as whole:
        os.fsync(whole.fileno())
        whole.seek(0)
        intact = file.sha256 in (None, hashlib.file_digest(whole, "sha256").hexdigest())
    if not intact:
        partial.unlink()
        raise Unavailable(
            f"the download of {file.name} does not match its checksum",
            hint="The damaged file was removed. Try again.",
        )
    partial.rename(target)


def _append(file: RemoteFile, partial: Path, purpose: str) -> None:
    headers = build_hf_headers() | {"accept-encoding": "identity"}
    if had := _size(partial):
        headers["range"] = f"bytes={had}-"
    session = huggingface_hub.get_session()
    with session.stream("GET", file.url, headers=headers, timeout=120) as response:
        huggingface_hub.hf_raise_for_status(response)
        resumed = response.status_code == httpx2.codes.PARTIAL_CONTENT
        with (
            partial.open("ab" if resumed else "wb") as out,
            progress_bar(
                f"downloading {purpose}",
                file.size,
                "B",
                done=had if resumed else 0,
                quiet=file.size < SMALL_FILE_BYTES,
            ) as advance,
        ):
            for chunk in response.iter_bytes():
                advance(out.write(chunk))


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, OSError, ValueError) as error:
        status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
        if status in (401, 403, 404) or isinstance(error, ValueError):
            raise HubRefused(
                f"the model hub does not serve {repository}",
                hint="Check the name. A gated repository needs HF_TOKEN.",
            ) from error
        raise Unavailable(
            f"cannot download {repository}: {error}",
            hint="Check the network and try again: the download resumes where it stopped.",
        ) from error
