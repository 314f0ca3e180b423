"""Chooses the embedded model, and gets it onto this machine as one GGUF file."""

import json
import logging
import os
import platform
from pathlib import Path

import psutil

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.system import hub
from nl2sql_catalog.system.folders import exclusive
from nl2sql_engine.model.embedded.convert import Family, convert, family_of

log = logging.getLogger(__name__)

LARGE = "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF/qwen2.5-coder-7b-instruct-q4_k_m.gguf"
SMALL = "Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF/qwen2.5-coder-1.5b-instruct-q4_k_m.gguf"
FALLBACK = "HuggingFaceTB/SmolLM3-3B"

PURPOSE = "the language model"
_REMEDY = "Name a GGUF file, a folder, owner/repository or owner/repository/file.gguf."


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    return min(filter(None, [allowed, psutil.cpu_count(logical=False), os.cpu_count()]), default=1)


def default_models() -> list[str]:
    """Returns the models that this machine runs at a usable speed, best first."""
    fast = usable_cores() >= 8 or (platform.system(), platform.machine()) == ("Darwin", "arm64")
    roomy = psutil.virtual_memory().total >= 15 * 2**30
    return [LARGE, SMALL, FALLBACK] if fast and roomy else [SMALL, FALLBACK]


def find_weights(name: str) -> Path | None:
    """Returns the GGUF file for `[model] name`, if it is on this machine already."""
    if not name:
        return next(filter(None, map(find_weights, default_models())), None)
    if (path := Path(name).expanduser()).is_file():
        return path
    repository, file = _split(name)
    folder = path if path.is_dir() else hub.repository_folder(repository)
    if file and not path.is_dir():
        return folder / file if (folder / file).exists() else None
    best = _best_gguf([found.name for found in folder.glob("*.gguf")])
    return folder / best if best else None


def fetch_weights(name: str, section: str = "model") -> Path:
    """Returns the GGUF file for `name`, downloading it if need be. Errors name the `section`."""
    if found := find_weights(name):
        return found
    if name:
        return _fetch(name, section)
    *preferred, last = default_models()
    for candidate in preferred:
        try:
            return _fetch(candidate, section)
        except hub.HubRefused as refusal:
            log.warning("%s; taking the next best model", refusal)
    return _fetch(last, section)


def check_name(name: str, section: str) -> None:
    """Refuses a name that is neither on this machine nor of the hub's form."""
    is_path = name.startswith(("/", ".", "~")) or _split(name)[0].endswith(".gguf")
    if name and (is_path or "/" not in name) and not Path(name, "config.json").exists():
        raise BadInput(
            f"[{section}] name: there is no model at {name}",
            hint=f"{_REMEDY} For a model on a server, set [{section}] url too.",
        )


def _split(name: str) -> tuple[str, str]:
    parts = name.split("/")
    return "/".join(parts[:2]), "/".join(parts[2:])


def _best_gguf(files: list[str]) -> str | None:
    whole = [file for file in files if file.endswith(".gguf") and "-of-" not in file]
    return min(whole, key=lambda file: ("q4_k_m" not in file.lower(), file), default=None)


def _fetch(name: str, section: str) -> Path:
    path = Path(name).expanduser()
    if (path / "config.json").exists():
        return _convert_once(path, _family(path, section), path / f"{path.absolute().name}.gguf")
    check_name(name, section)
    repository, file = _split(name)
    files = [file] if file else hub.list_files(repository)
    if best := _best_gguf(files):
        return hub.download(repository, [best], PURPOSE) / best
    shards = [file for file in files if file.endswith(".safetensors") and "/" not in file]
    if not shards:
        raise BadInput(f"[{section}] name: {name} is not a model in one GGUF file", hint=_REMEDY)
    folder = hub.download(repository, ["config.json"], "the model's description")
    family = _family(folder, section)  # Refuse before the big download.
    target = folder / f"{repository.partition('/')[2]}.gguf"
    with exclusive(folder / ".fetch.lock"):
        if not target.exists():
            hub.download(repository, ["tokenizer.json", *shards], PURPOSE)
            _convert_once(folder, family, target)
            for shard in shards:
                (folder / shard).unlink()
    return target


def _family(checkpoint: Path, section: str) -> Family:
    family = family_of(json.loads((checkpoint / "config.json").read_text()))
    if family is None:
        raise BadInput(
            f"[{section}] name has no GGUF file, and only SmolLM2 and SmolLM3 can be converted",
            hint="Name a GGUF file, or a repository that holds one.",
        )
    return family


def _convert_once(checkpoint: Path, family: Family, target: Path) -> Path:
    try:
        convert(checkpoint, family, target)
    except OSError as error:
        raise BadInput(
            f"cannot convert the model in {checkpoint}: {error}",
            hint="The folder needs its weights and tokenizer.json, and room for a converted copy.",
        ) from error
    log.info("kept %s (%s)", target, hub.describe_size(target.stat().st_size))
    return target
