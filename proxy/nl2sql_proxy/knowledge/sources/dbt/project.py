"""Reads a dbt project's folder or manifest. Nothing of it is run, not even its Jinja."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from nl2sql_catalog.errors import BadInput
from nl2sql_lab.evaluation.records import read_text
from nl2sql_proxy.knowledge.sources.dbt.properties import (
    Defaults,
    Element,
    Metric,
    Model,
    Properties,
    SemanticModel,
)
from nl2sql_proxy.knowledge.sources.specs import Spec, as_spec, load

PROJECT_FILE = "dbt_project.yml"
_DOC_BLOCK = re.compile(r"\{%-?\s*docs\s+(\w+)\s*-?%\}(.*?)\{%-?\s*enddocs\s*-?%\}", re.DOTALL)
_DOC_CALL = re.compile(r"\{\{-?\s*doc\(([^)]*)\)\s*-?\}\}")
_CONFIGURED = re.compile(r"\{\{\s*config\([^{}]*?\balias\s*=\s*['\"](\w+)").search


class Folders(Spec):
    """The settings of dbt_project.yml that say where the project's files are."""

    models: tuple[str, ...] = Field(("models",), alias="model-paths")
    seeds: tuple[str, ...] = Field(("seeds",), alias="seed-paths")
    snapshots: tuple[str, ...] = Field(("snapshots",), alias="snapshot-paths")
    docs: tuple[str, ...] = Field((), alias="docs-paths")


class Manifest(Spec):
    """The parts of manifest.json that a draft uses, each by its unique id."""

    nodes: dict[str, dict[str, Any]]
    sources: dict[str, dict[str, Any]] = Field(default_factory=dict)
    semantic_models: dict[str, Any] = Field(default_factory=dict)
    metrics: dict[str, Any] = Field(default_factory=dict)
    saved_queries: dict[str, Any] = Field(default_factory=dict)
    exposures: dict[str, Any] = Field(default_factory=dict)


@dataclass
class Project:
    """All that a project says, whichever files and syntax it is in."""

    path: Path
    relations: dict[tuple[str, str], Model] = field(default_factory=dict)
    """Each by the name of its source, which is blank for a model, and by its own."""
    semantic_models: list[SemanticModel] = field(default_factory=list)
    metrics: list[Metric] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """The things that a knowledge file has no place for."""
    docs: dict[str, str] = field(default_factory=dict)

    def add(self, properties: Properties) -> None:
        for source in properties.sources:
            for table in source.tables:
                table.schema_name = source.schema_name or source.name
                table.description = f"{table.description} {source.description}"
                self.relations[source.name, table.name] = table
        for model in (*properties.models, *properties.seeds, *properties.snapshots):
            self.relations["", model.name] = model
            if model.semantic_model and model.semantic_model.enabled:
                self.semantic_models.append(semantic := _semantic_model(model))
                for metric in model.metrics:
                    metric.semantic_model = semantic.name
                self.metrics += model.metrics
        self.semantic_models += properties.semantic_models
        self.metrics += properties.metrics
        self.others += [f"saved query {each.name}" for each in properties.saved_queries]
        self.others += [f"exposure {each.name}" for each in properties.exposures]

    def text(self, description: str) -> str:
        """Returns a description on one line, with its doc blocks filled in."""

        def block(call: re.Match[str]) -> str:
            if (name := arguments_of(call[1])[-1]) not in self.docs:
                raise BadInput(f"there is no doc block {name}")
            return self.docs[name]

        without_rulers = re.sub(r"(?m)^[ \t|:-]+$", "", _DOC_CALL.sub(block, description))
        return " ".join(without_rulers.split())


def arguments_of(call: str) -> list[str]:
    """Returns the quoted arguments of a Jinja call, or one blank if it has none."""
    return re.findall(r"""['"]([^'"]*)['"]""", call) or [""]


def relation_key(call: str) -> tuple[str, str]:
    """Returns what `ref('orders')` or `source('shop', 'orders')` stands for."""
    arguments = arguments_of(re.sub(r",\s*\w+\s*=.*", "", call))
    return arguments[0] if call.strip("{ -").startswith("source") else "", arguments[-1]


def read_folder(folder: Path) -> Project:
    settings = as_spec(Folders, load(folder / PROJECT_FILE), folder / PROJECT_FILE)
    roots = dict.fromkeys([*settings.models, *settings.seeds, *settings.snapshots, *settings.docs])

    def files(*suffixes: str) -> Iterator[Path]:
        every = sorted({file for root in roots for file in (folder / root).rglob("[!.]*")})
        return (file for file in every if file.suffix.lower() in suffixes and file.is_file())

    project = Project(folder)
    for file in files(".md"):
        project.docs |= dict(_DOC_BLOCK.findall(read_text(file)))
    for file in files(".yml", ".yaml"):
        project.add(as_spec(Properties, load(file), file))
    for file in files(".sql", ".csv"):
        model = project.relations.setdefault(("", file.stem), Model(name=file.stem))
        model.raw_code = read_text(file) if file.suffix.lower() == ".sql" else ""
        if alias := _CONFIGURED(model.raw_code):
            model.alias = alias[1]
    return project


def read_manifest(file: Path, content: dict[str, Any]) -> Project:
    """Puts a manifest back into the form of the YAML that it was made from."""
    manifest = as_spec(Manifest, content, file)
    tests = defaultdict(list)
    try:
        for node in manifest.nodes.values():
            if test := node.get("test_metadata"):
                arguments = test["kwargs"]
                call = re.sub(r".*?\b(?=ref\(|source\()", "", arguments.get("model", ""), count=1)
                tests[relation_key(call)].append({test["name"]: arguments | _where(node)})

        def relation(node: dict[str, Any]) -> dict[str, Any]:
            own = tests[node.get("source_name", ""), node["name"]]
            return node | {"columns": [*node["columns"].values()], "tests": own, "metrics": None}

        kinds = ("model", "seed", "snapshot")
        properties = {
            "models": [relation(n) for n in manifest.nodes.values() if n["resource_type"] in kinds],
            "sources": [
                {
                    "name": node["source_name"],
                    "schema": node["schema"],
                    "description": node.get("source_description"),
                    "tables": [relation(node)],
                }
                for node in manifest.sources.values()
            ],
        }
    except (AttributeError, KeyError, TypeError):
        message = f"{file} is not a manifest as dbt writes it"
        raise BadInput(message, hint="Run dbt parse, and give target/manifest.json.") from None
    for name in ("semantic_models", "metrics", "saved_queries", "exposures"):
        properties[name] = list(getattr(manifest, name).values())
    project = Project(file)
    project.add(as_spec(Properties, properties, file))
    return project


def _where(test: dict[str, Any]) -> dict[str, Any]:
    return {"config": {"where": (test.get("config") or {}).get("where")}}


def _semantic_model(model: Model) -> SemanticModel:
    """Gathers what the syntax of 1.12 spreads over a model and its columns."""

    def on_column(element: Element, column: str) -> Element:
        if not element.type:  # As in `entity: primary`.
            return Element(name=column, type=element.name, expr=column)
        return Element(name=element.name or column, type=element.type, expr=column)

    assert model.semantic_model
    derived = model.derived_semantics
    entities = (on_column(c.entity, c.name) for c in model.columns if c.entity)
    dimensions = (on_column(c.dimension, c.name) for c in model.columns if c.dimension)
    return SemanticModel(
        name=model.semantic_model.name or model.name,
        model=f"ref('{model.name}')",
        primary_entity=model.primary_entity,
        defaults=Defaults(agg_time_dimension=model.agg_time_dimension),
        entities=(*entities, *derived.entities),
        dimensions=(*dimensions, *derived.dimensions),
    )
