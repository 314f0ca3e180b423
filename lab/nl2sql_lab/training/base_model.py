"""Checks what a training needs before its slow work begins."""

from importlib.util import find_spec
from pathlib import Path

from nl2sql_catalog.errors import BadInput, Nl2sqlError
from nl2sql_catalog.system import hub

_LIBRARIES = ("torch", "transformers", "peft", "accelerate")
_PARTS = (".safetensors", ".json", ".jinja")
_REMEDY = "Name a folder or owner/repository with config.json and safetensors."


def require_libraries() -> None:
    if missing := [name for name in _LIBRARIES if not find_spec(name)]:
        raise Nl2sqlError(
            f"training needs {', '.join(missing)}",
            hint="In a clone of nl2sql, run: pip install '.[train]'",
        )


def fetch_base(name: str) -> Path:
    folder = Path(name).expanduser()
    if not folder.exists() and name.count("/") == 1 and not name.startswith(("/", ".", "~")):
        folder = hub.repository_folder(name)
        try:
            files = [f for f in hub.list_files(name) if f.endswith(_PARTS) and "/" not in f]
            hub.download(name, files, "the base model")
        except Nl2sqlError:
            if not _is_checkpoint(folder):  # On a closed network, an earlier download will do.
                raise
    if not _is_checkpoint(folder):
        raise BadInput(f"--base-model: there is no model to train at {name}", hint=_REMEDY)
    return folder


def _is_checkpoint(folder: Path) -> bool:
    return (folder / "config.json").exists() and any(folder.glob("*.safetensors"))
