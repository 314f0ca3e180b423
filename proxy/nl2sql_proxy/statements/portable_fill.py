"""The SQL that takes a question's place on MySQL and SQLite."""

from collections.abc import Callable
from dataclasses import dataclass

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.quoting import backticked
from nl2sql_engine.caller import Answer
from nl2sql_engine.portable.flavour import Flavour
from nl2sql_proxy.statements.statement import Form, Hole


@dataclass(frozen=True)
class Filler:
    flavour: Flavour
    text: Callable[[str], str]
    keeps_parameters: bool
    """Parameters count by their place, so a question's must stay in the SQL."""

    def __call__(self, hole: Hole, answer: Answer) -> str:
        query, columns = self._query(hole, answer)
        if hole.columns:
            if len(hole.columns) != len(columns):
                raise QueryError(
                    "the list after AS does not match the columns of the answer",
                    hint="List every column. SELECT nl2sql('...') shows them.",
                )
            cells = (f"CAST({n} AS {kind}) AS {n}" if kind else n for n, kind in hole.columns)
            query = self.flavour.as_table(query, [n for n, _ in hole.columns], ", ".join(cells))
        if hole.parameters and self.keeps_parameters:
            always = " OR ".join(["TRUE", *("? IS NULL" for _ in hole.parameters)])
            query = f"SELECT * FROM ({self.flavour.as_table(query, ())}) q WHERE {always}"
        if hole.form in (Form.ASK, Form.EXPLAIN):
            return query
        alias = hole.alias or (hole.is_column and hole.form.value)
        return f"({self.flavour.as_table(query, ())})" + f" AS {alias}" * bool(alias)

    def _query(self, hole: Hole, answer: Answer) -> tuple[str, list[str]]:
        column = hole.alias or str(hole.form.value)
        names = [backticked(name) for name in answer.columns]
        match hole.form:
            case Form.EXPLAIN:
                rows = (
                    f"SELECT {self.text(item)} AS item, {self.text(detail)} AS detail"
                    for item, detail in answer.explanation.items()
                )
                return " UNION ALL ".join(rows), ["item", "detail"]
            case Form.SQL | Form.TEACH | Form.FORGET:
                return f"SELECT {self.text(answer.sql)} AS {column}", [column]
            case Form.JSON:
                pairs = (f"{self.text(name)}, {backticked(name)}" for name in answer.columns)
                # As text, since not every driver knows MySQL's JSON type.
                cell = f"CAST(json_object({', '.join(pairs)}) AS char) AS {column}"
                return self.flavour.as_table(answer.sql, names, cell), [column]
        return answer.sql, names
