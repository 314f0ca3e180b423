"""Writes the metrics of dbt's semantic layer as SQL on the database's own tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sqlglot
from sqlglot import exp

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.words import has_name, split_words
from nl2sql_engine.databases.parsing import parse_expression
from nl2sql_engine.databases.resolve import resolved
from nl2sql_engine.databases.select_scope import SelectScope
from nl2sql_engine.knowledge.entries import stemmed
from nl2sql_proxy.knowledge.entries import MetricEntry, TermEntry
from nl2sql_proxy.knowledge.sources.dbt.project import arguments_of, relation_key
from nl2sql_proxy.knowledge.sources.dbt.properties import (
    Aggregation,
    Element,
    Input,
    Metric,
    SemanticModel,
)
from nl2sql_proxy.knowledge.sources.dbt.relations import Relations

MOST_NESTED_METRICS = 8
_AGGREGATES = {
    "sum": "sum({})",
    "min": "min({})",
    "max": "max({})",
    "average": "avg({})",
    "count": "count({})",
    "count_distinct": "count(DISTINCT {})",
    "sum_boolean": "sum(CASE WHEN {} THEN 1 ELSE 0 END)",
    "median": "percentile_cont(0.5) WITHIN GROUP (ORDER BY {})",
}
_CALL = re.compile(r"\{\{-?\s*(\w+)\((.*?)\)\s*-?\}\}", re.DOTALL)


@dataclass(frozen=True)
class Metrics:
    """The metrics of one project."""

    relations: Relations

    def add_all(self) -> None:
        project, collection = self.relations.project, self.relations.collection
        for metric in self._metrics.values():
            origin, name = f"{project.path}, metric {metric.name}", _words(metric.name)
            if not metric.config.enabled:
                collection.leave_out(origin, "it is not enabled")
                continue
            label, description = re.sub(r"\s*\(.*\)$", "", metric.label), ""
            synonyms = (label,) if label and stemmed(label) != stemmed(name) else None
            try:
                description = project.text(metric.description)
                if label != metric.label:  # The brackets hold a unit, or the like.
                    description = f"{metric.label}. {description}".strip()
                sql, date = self._sql(metric, (), depth=0)
            except BadInput as error:
                kept = "; its description is kept as a term" if description else ""
                collection.leave_out(origin, error.message + kept)
                if description:
                    term = TermEntry(name=name, description=description, synonyms=synonyms)
                    collection.add(origin, term)
                continue
            entry = MetricEntry(name=name, synonyms=synonyms, sql=sql, date=date)
            collection.add(origin, replace(entry, description=description or None))

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        implied = {
            name: Metric(name=name, description=measure.description, measure=Input(name=name))
            for name, (_, measure) in self._measures.items()
            if measure.create_metric
        }
        return implied | {metric.name: metric for metric in self.relations.project.metrics}

    @cached_property
    def _measures(self) -> dict[str, tuple[SemanticModel, Aggregation]]:
        models = self.relations.project.semantic_models
        return {measure.name: (model, measure) for model in models for measure in model.measures}

    def _sql(self, metric: Metric, filters: Sequence[str], depth: int) -> tuple[str, str | None]:
        """Returns a metric's query and its date column."""
        given, filters = metric.type_params or metric, [*filters, *metric.filter]
        if depth > MOST_NESTED_METRICS:
            raise BadInput("it builds on itself")
        if metric.type == "simple":
            if given.measure and given.measure.name in self._measures:
                model, measure = self._measures[given.measure.name]
                filler = {"fill_nulls_with": given.measure.fill_nulls_with}
                query = _Query(self.relations, model, measure.model_copy(update=filler))
                return query.sql([*filters, *given.measure.filter])
            measure = (given.metric_aggregation_params or given).model_copy()
            measure.expr = given.expr or measure.expr or metric.name
            measure.fill_nulls_with = given.fill_nulls_with
            for model in self.relations.project.semantic_models:
                if model.name == measure.semantic_model:
                    return _Query(self.relations, model, measure).sql(filters)
            raise BadInput("its measure is not in the project")

        def part(reference: Input) -> str:
            if reference.offset_window or reference.offset_to_grain:
                raise BadInput("it compares periods, which a metric here cannot say")
            if reference.name not in self._metrics:
                raise BadInput(f"there is no metric {reference.name}")
            own = [*filters, *reference.filter]
            sql, _ = self._sql(self._metrics[reference.name], own, depth + 1)
            return f"({sql})" if own else f"{{{_words(reference.name)}}}"

        if metric.type == "ratio" and given.numerator and given.denominator:
            return (
                f"SELECT 1.0 * {part(given.numerator)} / nullif({part(given.denominator)}, 0)",
                None,
            )
        if metric.type != "derived":
            raise BadInput(f"it is of the type {metric.type}, which a metric here cannot say")
        parts = {
            each.alias or each.name: part(each) for each in given.metrics + given.input_metrics
        }
        with_fractions = re.sub(r"(?<!\*)/(?!\*)", " * 1.0 / ", given.expr)
        formula = re.sub(r"\w+", lambda word: parts.get(word[0], word[0]), with_fractions)
        return f"SELECT {' '.join(formula.split())}", None


class _Query:
    """The query of one simple metric, with the joins that its filters call for."""

    def __init__(self, relations: Relations, model: SemanticModel, measure: Aggregation) -> None:
        self._relations = relations
        self._measure = measure
        self._time = measure.agg_time_dimension or model.defaults.agg_time_dimension
        self._context = relations.collection.checker.context
        self._model = model
        self._joins: dict[str, str] = {}

    def sql(self, filters: Sequence[str]) -> tuple[str, str | None]:
        model, measure = self._model, self._measure
        aggregate = _AGGREGATES.get(measure.agg.lower())
        if not aggregate or measure.non_additive_dimension:
            raise BadInput("it is a percentile or a balance, which a metric here cannot say")
        if measure.agg.lower() == "median" and self._context.dialect != "postgres":
            raise BadInput("this database has no median")
        argument = self._of(model, measure.expr or measure.name)
        counts_rows = argument == "(1)" and measure.agg.lower() in ("sum", "count")
        total = "count(*)" if counts_rows else aggregate.format(argument)
        if measure.fill_nulls_with is not None:
            total = f"coalesce({total}, {measure.fill_nulls_with})"
        date = _element(model, self._time)
        tests = [f"({_CALL.sub(self._called, text)}\n)" for text in filters]
        sql = " ".join(
            [
                f"SELECT {total}, {self._of(model, date.expr or date.name) if date else 'NULL'}",
                f"FROM {self._source(model)}",
                *self._joins.values(),
                f"WHERE {' AND '.join(tests)}" if tests else "",
            ]
        )
        named = [table for table in self._context.tables if has_name(sql, table.name.name)]
        query = None if "{{" in sql else resolved(sql, replace(self._context, tables=named))
        if not isinstance(query, exp.Select):
            raise BadInput("its SQL cannot be read in this database's dialect")
        column = self._date_column(query)
        query.set("expressions", [query.selects[0].unalias()])
        return self._tidied(query), column

    def _source(self, model: SemanticModel) -> str:
        return f"{self._relations.sql(relation_key(model.model))} AS {self._alias(model)}"

    def _alias(self, model: SemanticModel) -> str:
        return self._context.spell(model.name.lower())

    def _of(self, model: SemanticModel, text: str) -> str:
        """Returns an expression on a model's columns, with the model's name before each."""
        try:
            tree = exp.paren(parse_expression(text, self._context.dialect))
        except sqlglot.errors.SqlglotError:
            raise BadInput(f"{text} cannot be read in this database's dialect") from None
        for column in tree.find_all(exp.Column):
            column.set("table", self._context.identifier(model.name.lower()))
        return tree.sql(self._context.dialect)

    def _called(self, call: re.Match[str]) -> str:
        """Returns the SQL for a filter's `Dimension('order__status')`, or the like."""
        *path, name = arguments_of(call[2])[0].split("__")
        is_plain = call[1] in ("Dimension", "Entity") or arguments_of(call[2])[1:] in ([], ["day"])
        is_chained = ")" in call[2]  # As in Dimension('order__day').grain('month').
        if call[1] == "Metric" or "entity_path" in call[2] or is_chained or not is_plain:
            raise BadInput(f"its filter has {call[0]}, which a metric here cannot say")
        model = self._model
        for entity in path:
            is_last_and_own = (
                entity == path[-1] and _is_key(model, entity) and _element(model, name)
            )
            model = model if is_last_and_own else self._joined(model, entity, name, path[-1])
        if name == "metric_time":
            name = self._time
        if not (element := _element(model, name)):
            raise BadInput(f"there is no dimension {'__'.join([*path, name])}")
        text = self._of(model, element.expr or element.name)
        if element.type == "time":  # The semantic layer compares whole days.
            return f"date({text})"
        return text

    def _joined(self, child: SemanticModel, entity: str, name: str, last: str) -> SemanticModel:
        parents = [
            model
            for model in self._relations.project.semantic_models
            if model is not child and _is_key(model, entity)
            if entity != last or _element(model, name)
        ]
        own, its = _element(child, entity), len(parents) == 1 and _element(parents[0], entity)
        if not (own and its):
            raise BadInput(f"no one semantic model has {entity}__{name}")
        parent = parents[0]
        sides = self._of(child, own.expr or own.name), self._of(parent, its.expr or its.name)
        self._joins[parent.name] = f"LEFT JOIN {self._source(parent)} ON {' = '.join(sides)}"
        return parent

    def _date_column(self, query: exp.Select) -> str | None:
        columns = list(query.selects[1].find_all(exp.Column))
        place = len(columns) == 1 and SelectScope(query, self._context).place(columns[0])
        if not (place and place[0].table):
            return None
        return self._relations.collection.column_name(place[0].table.name, place[1])

    def _tidied(self, query: exp.Select) -> str:
        """Drops the brackets and the quotes that are not needed."""
        for brackets in list(query.find_all(exp.Paren)):
            inner, outer = brackets.this, brackets.parent
            is_whole = isinstance(outer, exp.Where | exp.Paren | exp.AggFunc | exp.Distinct)
            is_conjunct = isinstance(outer, exp.And) and isinstance(inner, exp.And | exp.Predicate)
            if is_whole or is_conjunct or isinstance(inner, exp.Column):
                brackets.replace(inner)
        for name in query.find_all(exp.Identifier):
            name.set("quoted", self._context.identifier(name.name).quoted)
        return query.sql(self._context.dialect, comments=False)


def _words(name: str) -> str:
    return " ".join(split_words(name))


def _element(model: SemanticModel, name: str) -> Element | None:
    return next((each for each in (*model.dimensions, *model.entities) if each.name == name), None)


def _is_key(model: SemanticModel, entity: str) -> bool:
    keys = [each.name for each in model.entities if each.type.lower() in ("primary", "unique")]
    return entity in (*keys, model.primary_entity)
