"""One question on its way to SQL: the steps that every strategy is built from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches

from nl2sql_catalog.errors import NotPermitted, QueryError
from nl2sql_catalog.retrieval import Selection
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.dialect import Checked, Dialect, Session
from nl2sql_engine.extract import extract_sql
from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.trace import Trace

LONGEST_NAME_BYTES = 63


@dataclass(frozen=True)
class Task:
    question: str
    context: str
    selection: Selection
    visible: Mapping[TableName, Access]
    dialect: Dialect
    session: Session
    model: ModelCalls
    trace: Trace

    async def ask_model(self, prompt: str) -> str:
        with self.trace.stage("generate"):
            reply = await self.model.complete(self.session.scope, prompt, self.trace.report)
        self.trace.prompt_tokens += reply.prompt_tokens
        self.trace.reply_tokens += reply.reply_tokens
        return reply.text

    def sql_in(self, reply: str) -> str | None:
        return extract_sql(reply, self.dialect.parses)

    async def check(self, sql: str) -> Checked:
        """Guard and plan the SQL, and make its column names unique."""
        self.trace.report("checking the SQL")
        self.trace.last_sql = sql
        with self.trace.stage("check"):
            return await with_unique_columns(await self._check(sql), self.session, self.dialect)

    async def _check(self, sql: str) -> Checked:
        try:
            return await self.session.check(sql, self.visible)
        except QueryError as error:
            if error.sqlstate == "42703":
                error.hint = self._suggest_column(error.message)
            raise
        except NotPermitted as error:
            error.hint = error.hint or "Use only the listed columns, and name each instead of *."
            raise

    def _suggest_column(self, complaint: str) -> str:
        """From visible columns only. The server's own hint may name any."""
        words = re.sub(" does not exist$| in '[^']*'$", "", complaint).split()
        wanted = words[-1].rpartition(".")[2].strip("\"'").lower()
        columns = [(table, column) for table in self.selection.tables for column in table.columns]
        close = get_close_matches(wanted, {column.name.lower() for _, column in columns}, n=1)
        spelled = [
            f"{self.selection.renderer.table_name(table.name)}.{self.dialect.name(column.name)}"
            for table, column in columns
            if column.name.lower() in close
        ]
        return f"There is {', '.join(spelled[:3])}." if spelled else ""


async def with_unique_columns(checked: Checked, session: Session, dialect: Dialect) -> Checked:
    names = await session.column_names(checked.sql)
    if not names:
        raise QueryError("the query selects no column")
    if (unique := _unique(names)) == names:
        return checked
    return await session.check(dialect.rename_columns(checked.sql, unique), None)


def _unique(names: list[str]) -> list[str]:
    """name, Name becomes name, Name_2. MySQL would name a column by all of a long expression."""
    given = {name.lower() for name in names}
    result: dict[str, str] = {}
    for name in names:
        candidate, number = _cut(name, LONGEST_NAME_BYTES), 1
        while candidate.lower() in result or (number > 1 and candidate.lower() in given):
            number += 1
            candidate = f"{_cut(name, LONGEST_NAME_BYTES - 5)}_{number}"
        result[candidate.lower()] = candidate
    return list(result.values())


def _cut(name: str, size: int) -> str:
    return name.encode()[:size].decode(errors="ignore").rstrip() or "column"
