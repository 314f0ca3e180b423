"""The SQL that takes a question's place on MySQL and SQLite."""

from collections.abc import Callable
from dataclasses import dataclass

from nl2sql_catalog.databases.quoting import backticked
from nl2sql_catalog.errors import QueryError
from nl2sql_engine.caller import Answer
from nl2sql_engine.databases.mysql_sqlite.rules import SqlRules
from nl2sql_proxy.statements.statement import Form, Placeholder


@dataclass(frozen=True)
class MysqlSqliteSubstitution:
    """The `Substitution` for MySQL and SQLite."""

    rules: SqlRules
    text: Callable[[str], str]
    keeps_parameters: bool
    """True if parameters count by position, so that a question's must stay in the SQL."""

    def __call__(self, placeholder: Placeholder, answer: Answer) -> str:
        query, columns = self._query(placeholder, answer)
        if placeholder.columns:
            if len(placeholder.columns) != len(columns):
                raise QueryError(
                    "the list after AS does not match the columns of the answer",
                    hint="List every column. SELECT nl2sql('...') shows them.",
                )
            cells = (
                f"CAST({n} AS {kind}) AS {n}" if kind else n for n, kind in placeholder.columns
            )
            query = self.rules.as_table(
                query, [n for n, _ in placeholder.columns], ", ".join(cells)
            )
        if placeholder.parameters and self.keeps_parameters:
            always = " OR ".join(["TRUE", *("? IS NULL" for _ in placeholder.parameters)])
            query = f"SELECT * FROM ({self.rules.as_table(query, ())}) q WHERE {always}"
        if placeholder.form in (Form.ASK, Form.EXPLAIN):
            return query
        alias = placeholder.alias or (placeholder.is_column and placeholder.form.value)
        table = f"({self.rules.as_table(query, ())})"
        return f"{table} AS {alias}" if alias else table

    def _query(self, placeholder: Placeholder, answer: Answer) -> tuple[str, list[str]]:
        column = placeholder.alias or str(placeholder.form.value)
        names = [backticked(name) for name in answer.columns]
        match placeholder.form:
            case Form.EXPLAIN:
                rows = (
                    f"SELECT {self.text(item)} AS item, {self.text(detail)} AS detail"
                    for item, detail in answer.explanation.items()
                )
                return " UNION ALL ".join(rows), ["item", "detail"]
            case Form.SQL | Form.COMMAND:
                return f"SELECT {self.text(answer.sql)} AS {column}", [column]
            case Form.JSON:
                pairs = (f"{self.text(name)}, {backticked(name)}" for name in answer.columns)
                # As text, since not every driver knows MySQL's JSON type.
                cell = f"CAST(json_object({', '.join(pairs)}) AS char) AS {column}"
                return self.rules.as_table(answer.sql, names, cell), [column]
        return answer.sql, names
