"""Keeps the models that `nl2sql train` has adopted. A model in the settings overrides them."""

import shutil
from dataclasses import replace
from pathlib import Path

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.system.folders import home_folder
from nl2sql_engine.options import ModelOptions, PlannerOptions
from nl2sql_proxy.config.settings import Settings

REWRITER, PLANNER, PATHS = "rewriter.gguf", "planner.gguf", "paths.json"
_RIVALS = {PLANNER: PATHS, PATHS: PLANNER}


def adopted_files() -> list[Path]:
    return [file for name in (REWRITER, PLANNER, PATHS) if (file := _folder() / name).exists()]


def adopt(file: Path) -> Path:
    """Copies a trained model into the home folder. A running server keeps the one it has open."""
    try:
        _folder().mkdir(exist_ok=True)
        draft = Path(shutil.copy2(file, _folder() / f"{file.name}.draft"))
    except OSError as error:
        message = f"cannot copy {file} to {_folder()}: {error.strerror}"
        raise Nl2sqlError(message, hint="Make room, and run this again.") from None
    adopted = draft.rename(draft.with_name(file.name))
    if rival := _RIVALS.get(file.name):
        (_folder() / rival).unlink(missing_ok=True)
    return adopted


def using(file: Path, settings: Settings) -> Settings:
    if file.name == REWRITER:
        options = ModelOptions(name=str(file), threads=settings.model.threads)
        return replace(settings, rewriter=options)
    if file.name == PLANNER:
        planner = PlannerOptions(name=str(file), threads=settings.model.threads)
        return replace(settings, planner=planner)
    return replace(settings, planner=PlannerOptions(paths=str(file)))


def is_overridden(file: Path, settings: Settings) -> bool:
    if file.name == REWRITER:
        return settings.rewriter.is_set
    return settings.planner.is_set or bool(settings.planner.paths)


def with_adopted(settings: Settings) -> Settings:
    for file in adopted_files():
        settings = settings if is_overridden(file, settings) else using(file, settings)
    return settings


def _folder() -> Path:
    return home_folder() / "trained"
