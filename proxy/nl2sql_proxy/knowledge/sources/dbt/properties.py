"""The parts of dbt's YAML that a draft uses, in the syntax before version 1.12 and since."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nl2sql_proxy.knowledge.sources.specs import Spec


def _as_templates(given: Any) -> Any:
    if isinstance(given, dict):  # As in a manifest.
        return [each.get("where_sql_template") for each in given.get("where_filters") or ()]
    return [given] if isinstance(given, str) else given


def _as_record(given: Any) -> Any:
    return {"enabled": given} if isinstance(given, bool) else given


Filters = Annotated[tuple[str, ...], BeforeValidator(_as_templates)]
Sql = Annotated[str, BeforeValidator(str)]


class Element(Spec):
    """An entity or a dimension. On a column, one that is only a text arrives as `name`."""

    name: str = ""
    type: str = ""
    expr: Sql = ""
    description: str = ""


class Config(Spec):
    """The settings that say whether something is built, and where."""

    enabled: bool | str = True
    alias: str = ""
    schema_name: str = Field(default="", alias="schema")
    materialized: str = ""
    meta: dict[Any, Any] = Field(default_factory=dict)


class Aggregation(Spec):
    """A measure, or the part of a simple metric that has taken its place."""

    name: str = ""
    description: str = ""
    semantic_model: str = ""
    agg: str = ""
    expr: Sql = ""
    agg_time_dimension: str = ""
    non_additive_dimension: Any = None
    create_metric: bool = False
    fill_nulls_with: int | None = None


class Input(Spec):
    """A metric's reference to a measure or to another metric."""

    name: str
    alias: str = ""
    filter: Filters = ()
    fill_nulls_with: int | None = None
    offset_window: Any = None
    offset_to_grain: Any = None


class Parameters(Aggregation):
    """A metric's `type_params`. Since 1.12 they stand in the metric itself."""

    measure: Input | None = None
    metric_aggregation_params: Aggregation | None = None
    numerator: Input | None = None
    denominator: Input | None = None
    metrics: tuple[Input, ...] = ()
    input_metrics: tuple[Input, ...] = ()


class Metric(Parameters):
    """A metric of the semantic layer."""

    label: str = ""
    type: str = "simple"
    filter: Filters = ()
    type_params: Parameters | None = None
    config: Config = Config()


class Defaults(Spec):
    """What holds for all the measures of a semantic model."""

    agg_time_dimension: str = ""


class Semantics(Spec):
    """The entities and dimensions of a model."""

    entities: tuple[Element, ...] = ()
    dimensions: tuple[Element, ...] = ()


class SemanticModel(Semantics):
    """A model as the semantic layer sees it."""

    name: str = ""
    description: str = ""
    enabled: bool = True
    model: str = ""
    primary_entity: str = ""
    defaults: Defaults = Defaults()
    measures: tuple[Aggregation, ...] = ()


class Column(Spec):
    """A column of a model or of a source's table."""

    name: str
    description: str = ""
    tests: tuple[Any, ...] = ()
    data_tests: tuple[Any, ...] = ()
    entity: Element | None = None
    dimension: Element | None = None
    meta: dict[Any, Any] = Field(default_factory=dict)
    config: Config = Config()

    @property
    def is_personal(self) -> bool:
        meta = self.meta | self.config.meta
        return any(meta.get(key) is True for key in ("contains_pii", "is_pii", "pii"))


class Model(Config):
    """A model, a seed, a snapshot or a source's table."""

    name: str
    identifier: str = ""
    description: str = ""
    deprecation_date: Any = None
    config: Config = Config()
    raw_code: str = ""
    columns: tuple[Column, ...] = ()
    tests: tuple[Any, ...] = ()
    data_tests: tuple[Any, ...] = ()
    semantic_model: Annotated[SemanticModel | None, BeforeValidator(_as_record)] = None
    derived_semantics: Semantics = Semantics()
    primary_entity: str = ""
    agg_time_dimension: str = ""
    metrics: tuple[Metric, ...] = ()


class Source(Spec):
    """A schema whose tables dbt only reads."""

    name: str
    schema_name: str = Field(default="", alias="schema")
    description: str = ""
    tables: tuple[Model, ...] = ()


class Properties(Spec):
    """The content of one YAML file."""

    models: tuple[Model, ...] = ()
    seeds: tuple[Model, ...] = ()
    snapshots: tuple[Model, ...] = ()
    sources: tuple[Source, ...] = ()
    semantic_models: tuple[SemanticModel, ...] = ()
    metrics: tuple[Metric, ...] = ()
    saved_queries: tuple[Element, ...] = ()
    exposures: tuple[Element, ...] = ()
