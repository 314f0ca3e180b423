"""Drafts from a semantic model of Apache Ossie, which was called Open Semantic Interchange."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlglot
from pydantic import Field
from sqlglot import exp

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import TableName
from nl2sql_catalog.words import split_words
from nl2sql_proxy.knowledge.entries import (
    ColumnEntry,
    Instructions,
    JoinEntry,
    MetricEntry,
    TableEntry,
    TermEntry,
)
from nl2sql_proxy.knowledge.sources.collection import Collection
from nl2sql_proxy.knowledge.sources.specs import Spec, as_spec


class AiContext(Spec):
    """Advice for a model. If it is only a text, that arrives as `name`."""

    name: str = ""
    instructions: str = ""
    synonyms: tuple[str, ...] = ()
    examples: tuple[Any, ...] = ()


class Variant(Spec):
    """An expression in one dialect."""

    dialect: str
    expression: str


class Expression(Spec):
    """An expression in several dialects. If it is only a text, that arrives as `name`."""

    name: str = ""
    dialects: tuple[Variant, ...] = ()


class Item(Spec):
    """A field or a metric, and the base of the other named things."""

    name: str
    description: str = ""
    ai_context: AiContext = AiContext()
    expression: Expression = Expression()
    custom_extensions: tuple[Any, ...] = ()

    @property
    def advice(self) -> str:
        return self.ai_context.instructions or self.ai_context.name

    @property
    def described(self) -> dict[str, Any]:
        parts = (part.strip().rstrip(".") for part in (self.description, self.advice))
        text = " ".join(". ".join(filter(None, parts)).split())
        return {"description": text or None, "synonyms": self.ai_context.synonyms or None}

    def parsed(self) -> exp.Expr:
        standard = (v.expression for v in self.expression.dialects if v.dialect == "ANSI_SQL")
        try:
            return sqlglot.parse_one(next(standard, self.expression.name))
        except (sqlglot.errors.SqlglotError, RecursionError):
            raise BadInput("it has no readable expression in ANSI_SQL") from None


class Dataset(Item):
    """A table, under the name that the model gives it."""

    source: str
    fields: tuple[Item, ...] = ()

    def stored(self, name: str) -> exp.Expr:
        """Returns what a field is in terms of the table's columns."""
        field = next((field for field in self.fields if field.name.lower() == name.lower()), None)
        return field.parsed() if field else exp.column(name)


class Relationship(Spec):
    """A foreign key between two datasets."""

    name: str
    child: str = Field(alias="from")
    to: str
    from_columns: tuple[str, ...]
    to_columns: tuple[str, ...]


class SemanticModel(Item):
    """One model of a file."""

    datasets: tuple[Dataset, ...]
    relationships: tuple[Relationship, ...] = ()
    metrics: tuple[Item, ...] = ()


def add_ossie(file: Path, content: dict[str, Any], collection: Collection) -> None:
    models = content.get("semantic_model", content)
    for model in models if isinstance(models, list) else [models]:
        _Import(file, as_spec(SemanticModel, model, file), collection).run()


@dataclass
class _Import:
    file: Path
    model: SemanticModel
    collection: Collection

    def run(self) -> None:
        model, collection = self.model, self.collection
        if model.advice:
            collection.add(str(self.file), Instructions(instructions=(model.advice.strip(),)))
        if model.description:
            collection.leave_out(f"{self.file}, {model.name}", "its own description has no place")
        fields = [field for dataset in model.datasets for field in dataset.fields]
        for item in (model, *model.datasets, *fields, *model.metrics):
            if item.ai_context.examples or item.custom_extensions:
                reason = "its example questions have no SQL, and its extensions are another tool's"
                collection.leave_out(f"{self.file}, {item.name}", reason)
        for dataset in model.datasets:
            with collection.listing_failure(origin := f"{self.file}, dataset {dataset.name}"):
                name = collection.table_name(self._table(dataset.name))
                collection.add(origin, TableEntry(name=name, **dataset.described))
                for field in dataset.fields:
                    self._add_field(dataset, field, f"{origin}, field {field.name}")
        for key in model.relationships:
            with collection.listing_failure(origin := f"{self.file}, relationship {key.name}"):
                start = tuple(self._column_name(key.child, name) for name in key.from_columns)
                end = tuple(self._column_name(key.to, name) for name in key.to_columns)
                collection.add(origin, JoinEntry(from_=start, to=end))
        for metric in model.metrics:
            with collection.listing_failure(origin := f"{self.file}, metric {metric.name}"):
                name, sql = " ".join(split_words(metric.name)), self._metric_sql(metric)
                collection.add(origin, MetricEntry(name=name, sql=sql, **metric.described))

    def _add_field(self, dataset: Dataset, field: Item, origin: str) -> None:
        with self.collection.listing_failure(origin):
            if isinstance(field.parsed(), exp.Column):
                name = self._column_name(dataset.name, field.name)
                if any(field.described.values()):
                    self.collection.add(origin, ColumnEntry(name=name, **field.described))
                return
            formula = self._stored(dataset.name, field.name).sql(self._dialect)
            text = f"{field.described['description'] or ''} It is {formula}.".strip()
            term = TermEntry(
                name=" ".join(split_words(field.name)),
                description=text,
                synonyms=field.described["synonyms"],
                tables=(self.collection.table_name(self._table(dataset.name)),),
            )
            self.collection.add(origin, term)

    @property
    def _dialect(self) -> str:
        return self.collection.checker.context.dialect

    def _dataset(self, name: str) -> Dataset:
        for dataset in self.model.datasets:
            if dataset.name.lower() == name.lower():
                return dataset
        raise BadInput(f"there is no dataset {name}")

    def _table(self, dataset: str) -> TableName:
        *_, schema, name = ["", *self._dataset(dataset).source.replace('"', "").split(".")]
        return self.collection.table(schema, name, is_schema_certain=True)

    def _column_name(self, dataset: str, field: str) -> str:
        if not isinstance(stored := self._dataset(dataset).stored(field), exp.Column):
            raise BadInput(f"{dataset}.{field} is computed")
        return self.collection.column_name(self._table(dataset), stored.name)

    def _stored(self, dataset: str, field: str) -> exp.Expr:
        stored, context = self._dataset(dataset).stored(field), self.collection.checker.context
        for column in stored.find_all(exp.Column):
            table, name = self.collection.checker.names.columns.find(
                f"{self._table(dataset)}.{column.name}"
            )
            column.set("this", context.identifier(name))
            column.set("table", context.identifier(table.name))
        return stored

    def _metric_sql(self, metric: Item) -> str:
        formula, totalled = exp.paren(metric.parsed()), set()
        used: dict[str, None] = {}
        for total in formula.find_all(exp.AggFunc):
            totalled.add(self._finest({self._owner(c) for c in total.find_all(exp.Column)}))
        for column in list(formula.find_all(exp.Column)):
            used[owner := self._owner(column)] = None
            stored = self._stored(owner, column.name)
            column.replace(stored if isinstance(stored, exp.Column) else exp.paren(stored))
        if not (first := self._finest(set(used))):
            raise BadInput("it does not say of which dataset it is")
        if totalled - {"", first}:
            raise BadInput("it has a total of a dataset whose rows a join would repeat")
        table_sql = self.collection.checker.table_sql
        sql = f"SELECT {formula.this.sql(self._dialect)} FROM {table_sql(self._table(first))}"
        for parent in (name for name in used if name != first):
            (key,) = self._keys(first, parent)
            tests = (
                self._stored(first, own).eq(self._stored(parent, its)).sql(self._dialect)
                for own, its in zip(key.from_columns, key.to_columns, strict=False)
            )
            sql += f" LEFT JOIN {table_sql(self._table(parent))} ON {' AND '.join(tests)}"
        return sql

    def _owner(self, column: exp.Column) -> str:
        datasets = self.model.datasets
        holders = [d for d in datasets if any(f.name == column.name for f in d.fields)] or datasets
        if not column.table and len(holders) != 1:
            raise BadInput(f"it does not say of which dataset {column.name} is")
        return self._dataset(column.table or holders[0].name).name

    def _keys(self, child: str, parent: str) -> list[Relationship]:
        return [key for key in self.model.relationships if (key.child, key.to) == (child, parent)]

    def _finest(self, datasets: set[str]) -> str:
        """Returns the dataset that has exactly one relationship to each of the others."""
        for name in sorted(datasets):
            if all(len(self._keys(name, other)) == 1 for other in datasets - {name}):
                return name
        if datasets:
            raise BadInput("its datasets are not joined by one relationship each")
        return self.model.datasets[0].name if len(self.model.datasets) == 1 else ""
