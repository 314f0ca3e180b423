"""Works out the types of a query's columns and parameters, which SQLite cannot tell."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify

from nl2sql_engine.databases.lexer import Lexer
from nl2sql_engine.databases.mysql_sqlite.scan import splice
from nl2sql_engine.databases.sqlite.tokens import SQLITE
from nl2sql_proxy.protocols.sqlite.pg_types import (
    BIGINT,
    BOOLEAN,
    BYTEA,
    DATE,
    NUMERIC,
    TEXT,
    TIMESTAMP,
    PgType,
    declared_kind,
)

LONGEST_SQL = 20_000
# In SQLite these count truths, while sqlglot takes the result for one.
_COUNTING = (exp.Sum, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Neg, exp.Abs)
Tables = tuple[tuple[str, tuple[tuple[str, str], ...]], ...]
"""Each table with its columns and their declared types."""


@dataclass(frozen=True)
class Guess:
    """The likely types of a query's columns and parameters. The values have the last word."""

    columns: tuple[PgType | None, ...] = ()
    parameters: Mapping[int, PgType] = field(default_factory=dict)


@lru_cache(maxsize=1000)
def infer(sql: str, tables: Tables, casts: tuple[tuple[int, PgType], ...]) -> Guess:
    schema: dict[str, object] = {
        table: {name: _sqlglot_type(declared_kind(type)) for name, type in columns}
        for table, columns in tables
    }
    tokens = Lexer(sql, SQLITE).tokens()
    named = [(t.start, t.end, f":p{t.text[1:] or 0}") for t in tokens if t.kind == "parameter"]
    with suppress(Exception):  # Any SQL that SQLite takes must run, whatever sqlglot makes of it.
        tree = sqlglot.parse_one(splice(sql, named) if len(sql) < LONGEST_SQL else "", "sqlite")
        for table in tree.find_all(exp.Table):
            table.set("db", None)
        for parameter in list(tree.find_all(exp.Placeholder)):
            if kind := dict(casts).get(int(parameter.name[1:])):
                parameter.replace(exp.cast(exp.null(), _sqlglot_type(kind)))
        tree = qualify(tree, dialect="sqlite", schema=schema, validate_qualify_columns=False)
        tree = annotate_types(tree, schema, dialect="sqlite")
        assert isinstance(tree, exp.Query)
        wanted = {int(p.name[1:]): _beside(p) for p in tree.find_all(exp.Placeholder)}
        columns = tuple(_kind(column) for column in tree.selects)
        # With parameters the types are promised before any value is seen, and numeric fits all.
        number = NUMERIC if named else BIGINT
        columns = tuple(
            number if _is_misread_number(column, kind) else kind
            for column, kind in zip(tree.selects, columns, strict=True)
        )
        if any(_kind(node) is BOOLEAN for node in tree.find_all(*_COUNTING)):
            columns = tuple(BIGINT if kind is BOOLEAN else kind for kind in columns)
        return Guess(columns, {number: kind for number, kind in wanted.items() if kind})
    return Guess()


def _sqlglot_type(kind: PgType | None) -> str:
    return "unknown" if kind is None else "varbinary" if kind is BYTEA else kind.name


def _kind(node: exp.Expr) -> PgType | None:
    return declared_kind(node.type.this.name) if node.type else None


def _is_misread_number(column: exp.Expr, kind: PgType | None) -> bool:
    """True for arithmetic on texts or dates, which gives a number in SQLite."""
    return isinstance(column.unalias().unnest(), _COUNTING) and kind in (TEXT, DATE, TIMESTAMP)


def _beside(parameter: exp.Expr) -> PgType | None:
    """Returns the type of what a parameter is compared or computed with."""
    parent = parameter.parent
    if isinstance(parent, exp.Limit | exp.Offset):
        return BIGINT
    if isinstance(parent, exp.Like | exp.DPipe) or not isinstance(
        parent, exp.Binary | exp.In | exp.Between
    ):
        return None
    others = (node for node in parent.iter_expressions() if not isinstance(node, exp.Placeholder))
    return next(filter(None, map(_kind, others)), None)
