"""Chooses the embedded model, and gets it onto this machine in the GGUF format."""

import json
import logging
import platform
import re
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.system import hub
from nl2sql_catalog.system.folders import exclusive
from nl2sql_catalog.system.machine import usable_cores, usable_memory
from nl2sql_engine.model.embedded.convert import Family, convert, family_of

log = logging.getLogger(__name__)

LARGE = "Qwen/Qwen2.5-Coder-7B-Instruct-GGUF/qwen2.5-coder-7b-instruct-q4_k_m.gguf"
SMALL = "Qwen/Qwen2.5-Coder-1.5B-Instruct-GGUF/qwen2.5-coder-1.5b-instruct-q4_k_m.gguf"
FALLBACK = "HuggingFaceTB/SmolLM3-3B"

PURPOSE = "the language model"
_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_REMEDY = "Name a GGUF file, a folder, owner/repository or owner/repository/file.gguf."


def default_models() -> list[str]:
    """Returns the models that this machine runs at a usable speed, best first."""
    fast = usable_cores() >= 8 or (platform.system(), platform.machine()) == ("Darwin", "arm64")
    roomy = usable_memory() >= 15 * 2**30
    return [LARGE, SMALL, FALLBACK] if fast and roomy else [SMALL, FALLBACK]


def find_weights(name: str) -> Path | None:
    """Returns the GGUF file for `[model] name`, if it is on this machine already."""
    if not name:
        return next(filter(None, map(find_weights, default_models())), None)
    if (path := Path(name).expanduser()).is_file():
        return _if_whole(path.parent, path.name)
    repository, file = _split(name)
    folder = path if path.is_dir() else hub.repository_folder(repository)
    if file and not path.is_dir():
        return _if_whole(folder, file)
    best = _best_gguf([str(found.relative_to(folder)) for found in _gguf_files(folder)])
    return _if_whole(folder, best) if best else None


def _gguf_files(folder: Path) -> list[Path]:
    """Lists a folder's models. Repositories often keep a split one in a folder of its own."""
    return [*folder.glob("*.gguf")] or [*folder.glob("*/*.gguf")]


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
    path = Path(name).expanduser()
    if name and (path.is_file() or _gguf_files(path)) and not find_weights(name):
        raise BadInput(
            f"[{section}] name: a part of the split model at {name} is missing",
            hint="Put all its numbered files into one folder.",
        )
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
    """Chooses the quantisation that suits a processor. Of a split model it gives the first part."""
    models = [file for file in files if file.endswith(".gguf") and "mmproj" not in file.lower()]
    firsts = {parts_of(file)[0] for file in models}
    return min(firsts, key=lambda f: ("q4_k_m" not in f.lower(), "-of-" in f, f), default=None)


def parts_of(file: str) -> list[str]:
    """Returns all the files of a model, given one. llama.cpp is given the first."""
    if not (split := _PART.fullmatch(file)):
        return [file]
    stem, count = split.groups()
    return [f"{stem}-{number:05}-of-{count}.gguf" for number in range(1, int(count) + 1)] or [file]


def _if_whole(folder: Path, file: str) -> Path | None:
    parts = [folder / part for part in parts_of(file)]
    return parts[0] if all(part.exists() for part in parts) else None


def _fetch(name: str, section: str) -> Path:
    path = Path(name).expanduser()
    if (path / "config.json").exists():
        return _convert_once(path, _family(path, section), path / f"{path.absolute().name}.gguf")
    check_name(name, section)
    repository, file = _split(name)
    files = [file] if file else hub.list_files(repository)
    if best := _best_gguf(files):
        return hub.download(repository, parts_of(best), PURPOSE) / best
    shards = [file for file in files if file.endswith(".safetensors") and "/" not in file]
    if not shards:
        raise BadInput(f"[{section}] name: {name} is not a model in GGUF files", hint=_REMEDY)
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
