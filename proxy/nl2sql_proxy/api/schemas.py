"""The objects that HTTP and MCP give out. Their names and fields are public."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt, StrictStr

from nl2sql_catalog.retrieval.render import Renderer
from nl2sql_catalog.schema import Table
from nl2sql_engine.caller import Answer
from nl2sql_proxy.api.runner import MOST_ROWS, Column

Question = Annotated[str, Field(description="In plain language.")]
Follows = Annotated[
    str, Field(description="For a follow-up: the `question` of the answer that it follows.")
]
Scalar = StrictStr | StrictBool | StrictInt | StrictFloat | None
Arguments = Annotated[
    Sequence[Scalar | list[Scalar]],
    Field(description="A value for each {name} in the question, in order. A list fills IN."),
]
MaxRows = Annotated[int, Field(ge=1, le=MOST_ROWS, description="More sets `truncated`.")]


class SqlAnswer(BaseModel):
    """The SQL that answers a question, with its explanation."""

    audit_id: str
    question: str = Field(description="In full, with all that a follow-up added.")
    sql: str
    remarks: list[str] = Field(description="Readings and warnings. Show them with the answer.")
    explanation: dict[str, str] = Field(description="The items of EXPLAIN ASK.")

    @staticmethod
    def of(answer: Answer, asked: str) -> "SqlAnswer":
        return SqlAnswer(
            audit_id=answer.audit_id,
            question=answer.explanation.get("question", asked.strip()),
            sql=answer.sql,
            remarks=answer.remarks,
            explanation=dict(answer.explanation),
        )


class Rows(BaseModel):
    """The first rows of a result."""

    columns: list[Column]
    rows: list[list[str | None]] = Field(description="As text, so that no number loses a digit.")
    truncated: bool = Field(description="If true, there are more rows than these.")


class RowsAnswer(Rows, SqlAnswer):
    """The SQL that answers a question, with its explanation and its first rows."""


class Example(BaseModel):
    """A verified question, a template or a metric that the caller can use."""

    kind: str
    question: str
    description: str


class Examples(BaseModel):
    """What the caller can ask, and be sure of."""

    examples: list[Example]

    @staticmethod
    def of(answer: Answer) -> "Examples":
        rows = (dict(zip(answer.columns, row, strict=True)) for row in answer.listed or ())
        return Examples(examples=[Example(**row) for row in rows])


class SchemaColumn(BaseModel):
    """A column that the caller may read."""

    name: str
    type: str
    comment: str
    primary_key: bool


class Join(BaseModel):
    """A foreign key, declared or inferred."""

    columns: list[str]
    parent: str
    parent_columns: list[str]
    inferred: bool


class SchemaTable(BaseModel):
    """A table or view, as the caller may see it."""

    name: str = Field(description="As the caller writes it in SQL.")
    kind: str
    comment: str
    columns: list[SchemaColumn]
    joins: list[Join]

    @staticmethod
    def of(table: Table, renderer: Renderer) -> "SchemaTable":
        """Describes a table that has already been cut down to what the caller may see."""
        return SchemaTable(
            name=renderer.table_name(table.name),
            kind=table.kind,
            comment=table.comment,
            columns=[
                SchemaColumn(
                    name=c.name,
                    type=c.type,
                    comment=c.comment,
                    primary_key=c.name in table.primary_key,
                )
                for c in table.columns
            ],
            joins=[
                Join(
                    columns=list(key.columns),
                    parent=renderer.table_name(key.parent),
                    parent_columns=list(key.parent_columns),
                    inferred=key.inferred,
                )
                for key in table.foreign_keys
            ],
        )


class Schema(BaseModel):
    """The tables that the caller may read, or the first of them."""

    tables: list[SchemaTable]
    total: int = Field(description="How many tables matched, which may be more than are listed.")
