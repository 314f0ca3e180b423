"""Tells what kind of source a path is, and has it read."""

from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_proxy.knowledge.sources.collection import Collection
from nl2sql_proxy.knowledge.sources.dbt.metrics import Metrics
from nl2sql_proxy.knowledge.sources.dbt.project import (
    PROJECT_FILE,
    Project,
    read_folder,
    read_manifest,
)
from nl2sql_proxy.knowledge.sources.dbt.relations import Relations
from nl2sql_proxy.knowledge.sources.dbt.semantic_models import add_semantic_models
from nl2sql_proxy.knowledge.sources.glossary import add_glossary
from nl2sql_proxy.knowledge.sources.ossie import add_ossie
from nl2sql_proxy.knowledge.sources.reports import add_report
from nl2sql_proxy.knowledge.sources.specs import load

_KINDS = (
    "Give a dbt project's folder or manifest.json, an Ossie file, a glossary as CSV or xlsx, "
    "or a folder of .sql files."
)


def add_source(path: Path, collection: Collection) -> None:
    suffix = path.suffix.lower()
    if not path.exists():
        raise BadInput(f"there is no {path}", hint="Check the path.")
    if (folder := path.parent if path.name == PROJECT_FILE else path).is_dir():
        _add_folder(folder, collection)
    elif suffix == ".sql":
        add_report(path, collection)
    elif suffix in (".csv", ".tsv", ".txt", ".xlsx", ".xlsm"):
        add_glossary(path, collection)
    else:
        content = load(path) if suffix in (".json", ".yml", ".yaml") else {}
        if "nodes" in content:
            _add_project(read_manifest(path, content), collection)
        elif "semantic_model" in content or "datasets" in content:
            add_ossie(path, content, collection)
        else:
            raise BadInput(f"{path} is of no kind that a draft can be made from", hint=_KINDS)


def _add_folder(folder: Path, collection: Collection) -> None:
    if (folder / PROJECT_FILE).is_file():
        _add_project(read_folder(folder), collection)
        return
    if folder.name == "models" and (folder.parent / PROJECT_FILE).is_file():
        raise BadInput(f"{folder} is a part of a dbt project", hint=f"Give {folder.parent}.")
    files = [file for file in sorted(folder.rglob("[!.]*")) if file.is_file()]
    if not any(file.suffix.lower() == ".sql" for file in files):
        raise BadInput(f"{folder} has no {PROJECT_FILE} and no .sql file", hint=_KINDS)
    for file in files:
        if file.suffix.lower() == ".sql":
            add_report(file, collection)
        else:
            collection.leave_out(str(file), "a saved report must be a .sql file")


def _add_project(project: Project, collection: Collection) -> None:
    relations = Relations(project, collection)
    relations.add_all()
    add_semantic_models(relations)
    Metrics(relations).add_all()
    for other in project.others:
        collection.leave_out(f"{project.path}, {other}", "a knowledge file has no place for it")
