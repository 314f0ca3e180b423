"""Drafts descriptions, codes and joins from a dbt project's models and sources."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import TableName
from nl2sql_proxy.knowledge.entries import ColumnEntry, JoinEntry, TableEntry
from nl2sql_proxy.knowledge.sources.collection import Collection
from nl2sql_proxy.knowledge.sources.dbt.project import Project, relation_key
from nl2sql_proxy.knowledge.sources.dbt.properties import Model

# "Deprecated orders keep their date" describes some rows, and does not retire the column.
_DEPRECATED = re.compile(
    r"\W*(?:DEPRECATED\b|(?i:deprecated(?=\s*(?:[^\w\s]|$|(?:use|since|in favou?r|as of)\b))))"
    r"[\s.:,;!*)\]-]*(.*)"
).fullmatch
_JINJA = re.compile(r"\{#.*?#\}|\{\{(.*?)\}\}|(\{%.*?%\})", re.DOTALL)
MOST_NESTED_MODELS = 6


@dataclass(frozen=True)
class Relations:
    """The models and sources of a project, as they are found in the database."""

    project: Project
    collection: Collection

    def add_all(self) -> None:
        for (source, name), model in self.project.relations.items():
            origin = f"{self.project.path}, {f'source {source}.' if source else 'model '}{name}"
            if model.description.strip() or model.columns or model.tests or model.data_tests:
                with self.collection.listing_failure(origin):
                    self._add(model, self.table((source, name)), origin)

    def table(self, key: tuple[str, str]) -> TableName:
        model = self.project.relations.get(key) or Model(name=key[1])
        if "ephemeral" in (model.materialized, model.config.materialized):
            raise BadInput("it is ephemeral, and so not in the database")
        if not model.config.enabled:
            raise BadInput("it is not enabled")
        name = model.identifier or model.alias or model.config.alias or model.name
        schema = model.schema_name or model.config.schema_name
        return self.collection.table(schema, name, is_schema_certain=bool(key[0]))

    def sql(self, key: tuple[str, str], depth: int = 0) -> str:
        """Returns a table's name, or in brackets the SQL of a model that has not been built."""
        try:
            return self.collection.checker.table_sql(self.table(key))
        except BadInput:
            model = self.project.relations.get(key)
            if not (model and model.raw_code and depth < MOST_NESTED_MODELS):
                raise

        def rendered(tag: re.Match[str]) -> str:
            call = (tag[1] or "").strip("- \t\n")
            if re.fullmatch(r"(ref|source)\([^()]*\)", call):
                return self.sql(relation_key(call), depth + 1)
            if tag[2] or (call and not call.startswith("config(")):
                raise BadInput(f"the model {key[1]} is not in the database, and uses macros")
            return ""

        return f"({_JINJA.sub(rendered, model.raw_code).strip().rstrip(';')}\n)"

    def _add(self, model: Model, table: TableName, origin: str) -> None:
        collection, said = self.collection, self._said(model.description, origin)
        if model.deprecation_date:
            reason = "its deprecation_date does not say what to use instead; add deprecated by hand"
            collection.leave_out(origin, reason)
        collection.add(origin, TableEntry(name=collection.table_name(table), **said))
        tests = list(_tests([*model.tests, *model.data_tests], ""))
        for column in model.columns:
            tests += _tests([*column.tests, *column.data_tests], column.name)
            said = self._said(column.description, own := f"{origin}, column {column.name}")
            if said := said | ({"personal": True} if column.is_personal else {}):
                with collection.listing_failure(own):
                    name = collection.column_name(table, column.name)
                    collection.add(own, ColumnEntry(name=name, **said))
        for kind, arguments in tests:
            with collection.listing_failure(own := f"{origin}, test {kind}"):
                self._add_test(table, kind, arguments, own)

    def _said(self, description: str, origin: str) -> dict[str, Any]:
        with self.collection.listing_failure(origin):
            text = self.project.text(description)
            if "{{" in text or "{%" in text:
                raise BadInput("its description has Jinja other than doc()")
            if deprecated := _DEPRECATED(text):
                return {"deprecated": deprecated[1]}
            return {"description": text} if text else {}
        return {}

    def _add_test(
        self, table: TableName, kind: str, arguments: dict[str, Any], origin: str
    ) -> None:
        if kind not in ("accepted_values", "relationships"):
            return
        column = self.collection.column_name(table, str(arguments.get("column_name")).strip('"'))
        config = arguments.get("config")
        if arguments.get("where") or (isinstance(config, dict) and config.get("where")):
            raise BadInput(f"it holds only for some rows of {column}")
        if kind == "relationships":
            parent = self.table(relation_key(str(arguments.get("to"))))
            key = self.collection.column_name(parent, str(arguments.get("field")).strip('"'))
            self.collection.add(origin, JoinEntry(from_=(column,), to=(key,)))
        elif isinstance(values := arguments.get("values"), list) and "{{" not in str(values):
            if len({isinstance(value, bool) for value in values}) > 1:
                raise BadInput(f"YAML reads a value of {column} as true or false; put it in quotes")
            codes = (str(v).lower() if isinstance(v, bool) else str(v) for v in values)
            self.collection.add(origin, ColumnEntry(name=column, values=dict.fromkeys(codes, "")))
        else:
            raise BadInput(f"the values of {column} are not a plain list")


def _tests(tests: Sequence[Any], column: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each test's kind and arguments. Since dbt 1.10 those stand under `arguments`."""
    for test in (test for test in tests if isinstance(test, dict)):
        pairs = [(test["test_name"], test)] if "test_name" in test else test.items()
        for kind, given in pairs:
            if isinstance(given, dict):
                nested = given["arguments"] if isinstance(given.get("arguments"), dict) else {}
                yield str(kind), {"column_name": column} | given | nested
