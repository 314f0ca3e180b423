"""The guard: admits one SELECT of allow-listed syntax, and lists the names that it uses.

What those names mean depends on the database, and `names.py` settles that.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from nl2sql_catalog.errors import NotPermitted, QueryError
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.syntax import Node, parse
from nl2sql_engine.databases.refusals import not_a_read, too_deep

MOST_NESTED_QUERIES = 50
_WRITING_CLAUSES = {"intoClause": "SELECT INTO", "lockingClause": "a row lock"}
_COMPARES_UNSEEN = ("JoinExpr", "CaseExpr", "SubLink")  # USING, CASE x and IN all call "=".


class Name(NamedTuple):
    """The name of a table, function or type as it is written, with its position."""

    schema: str | None
    name: str
    location: int = 0
    aliased: bool = False

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name


@dataclass
class UsedNames:
    """The tables, functions, operators and types that a query names."""

    tables: list[Name] = field(default_factory=list)
    functions: list[Name] = field(default_factory=list)
    operators: set[str] = field(default_factory=set)
    types: set[Name] = field(default_factory=set)
    row_fields: set[str] = field(default_factory=set)
    """The f of each `t.f`, which calls f(t) if t has no such column."""
    value_fields: set[str] = field(default_factory=set)
    """The same where t may be a plain value, as in `(0.2).pg_sleep`."""
    selects_all: bool = False
    aliases: set[str] = field(default_factory=set)
    long_columns: list[Name] = field(default_factory=list)
    """The schema and table of each `schema.table.column`."""
    grouped: list[Node] = field(default_factory=list)
    """The queries that have GROUP BY."""


@lru_cache(maxsize=2000)
def inspect(sql: str, *, hand_written: bool = False) -> UsedNames:
    """Guards SQL, and returns the names that it uses. The result is cached: do not change it.

    Hand-written SQL may also have parameters, and stand inside EXPLAIN or COPY TO STDOUT.
    """
    statements = parse(sql)
    walk = _Walk(hand_written)
    try:
        for statement in statements:
            walk.visit(_unwrapped(statement) if hand_written else statement, frozenset(), 0)
    except RecursionError:
        raise too_deep() from None
    if len(statements) != 1:
        raise QueryError(f"the SQL has {len(statements)} statements instead of one")
    for qualifier, name in walk.qualified_columns:
        is_value = qualifier in walk.function_aliases
        (walk.uses.value_fields if is_value else walk.uses.row_fields).add(name)
    return walk.uses


def _unwrapped(statement: Node) -> Node:
    copy = statement.get("CopyStmt")
    if copy and not (copy.get("is_from") or copy.get("filename") or copy.get("is_program")):
        return copy.get("query") or {"RangeVar": copy["relation"]}
    query: Node = statement.get("ExplainStmt", {}).get("query", statement)
    return query


def is_system_schema(schema: str) -> bool:
    return schema.startswith("pg_") or schema == "information_schema"


def _strings(nodes: Iterable[Node]) -> list[str]:
    return [node["String"]["sval"] for node in nodes if "String" in node]


def _name(nodes: Iterable[Node], location: int = 0) -> Name:
    *qualifiers, name = _strings(nodes)
    if len(qualifiers) > 1:
        raise QueryError(f"the name {name} has too many qualifiers")
    return Name(qualifiers[0] if qualifiers else None, name, location)


class _Walk:
    def __init__(self, hand_written: bool) -> None:
        self._hand_written = hand_written
        self.uses = UsedNames()
        self.qualified_columns: set[tuple[str, str]] = set()
        self.function_aliases: set[str] = set()

    def visit(self, tree: Any, ctes: frozenset[str], depth: int) -> None:
        """Node types are the capitalised keys; a field of fixed type comes without one."""
        if isinstance(tree, list):
            for item in tree:
                self.visit(item, ctes, depth)
        if not isinstance(tree, dict):
            return
        if depth > MOST_NESTED_QUERIES:
            raise too_deep()
        if "groupClause" in tree:
            self.uses.grouped.append(tree)
        if "withClause" in tree:
            ctes = self._visit_ctes(tree["withClause"], ctes, depth)
        for key, child in tree.items():
            if key[0].isupper():
                self._node(key, child, ctes)
            else:
                self._field(key, child)
            if key != "withClause":
                self.visit(child, ctes, depth + (key == "SelectStmt"))

    def _visit_ctes(self, clause: Node, ctes: frozenset[str], depth: int) -> frozenset[str]:
        names = [cte["CommonTableExpr"]["ctename"] for cte in clause["ctes"]]
        for place, cte in enumerate(clause["ctes"]):
            in_reach = names if clause.get("recursive") else names[:place]
            self.visit(cte, ctes.union(in_reach), depth)
        return ctes.union(names)

    def _field(self, key: str, child: Any) -> None:
        if key in _WRITING_CLAUSES:
            raise not_a_read(_WRITING_CLAUSES[key], self._hand_written)
        if key == "typeName":
            self.uses.types.add(_name(child["names"], child.get("location", 0)))
        elif key in ("aliasname", "ctename"):
            self.uses.aliases.add(child)
        elif key in ("operName", "useOp"):
            self._operator(child)
        elif key in ("cycle_clause", "search_clause"):
            self.uses.operators.update(["=", "<>"])

    def _node(self, kind: str, node: Node, ctes: frozenset[str]) -> None:
        if kind.endswith("Stmt") and kind != "SelectStmt":
            statement = re.sub("(?<=.)(?=[A-Z])", " ", kind.removesuffix("Stmt")).upper()
            raise not_a_read(statement, self._hand_written)
        if kind == "ParamRef" and self._hand_written:
            return
        if kind == "ParamRef":
            raise QueryError("the SQL has a parameter", hint="Write the value itself.")
        if kind not in allowed.NODES:
            raise NotPermitted(f"syntax of kind {kind} is not allowed", hint="Use plain SQL.")
        if kind in _COMPARES_UNSEEN:
            self.uses.operators.add("=")
        match kind:
            case "RangeVar":
                self._table(node, ctes)
            case "FuncCall":
                self.uses.functions.append(_name(node["funcname"], node["location"]))
            case "A_Expr" if "BETWEEN" in node["kind"]:
                self.uses.operators.update(["<", "<=", ">", ">="])
            case "A_Expr":
                self._operator(node["name"])
            case "A_Indirection":
                self.uses.value_fields.update(_strings(node["indirection"]))
            case "ColumnRef" if len(node["fields"]) > 1:
                self._qualified_column(node)
            case "A_Star":
                self.uses.selects_all = True
            case "RangeFunction":
                self._function_alias(node)
            case "RangeTableSample":
                if str(_name(node["method"])) not in allowed.SAMPLING_METHODS:
                    raise NotPermitted("this TABLESAMPLE method is not allowed", hint="Use SYSTEM.")

    def _qualified_column(self, node: Node) -> None:
        table = _name(node["fields"][:-1], node["location"])
        self.qualified_columns.update((table.name, name) for name in _strings(node["fields"][-1:]))
        if table.schema:
            self.uses.long_columns.append(table)

    def _table(self, node: Node, ctes: frozenset[str]) -> None:
        table = Name(node.get("schemaname"), node["relname"], node["location"], "alias" in node)
        if "catalogname" in node:
            raise QueryError(f"the name {table} has too many qualifiers")
        if table.schema or table.name not in ctes:
            self.uses.tables.append(table)

    def _operator(self, parts: list[Node]) -> None:
        operator = _name(parts)
        if operator.schema not in (None, "pg_catalog") or operator.name not in allowed.OPERATORS:
            raise NotPermitted(
                f"the operator {operator} is not allowed", hint="Use a standard one."
            )
        self.uses.operators.add(operator.name)

    def _function_alias(self, node: Node) -> None:
        call = node["functions"][0]["List"]["items"][0]
        if "alias" in node:
            self.function_aliases.add(node["alias"]["aliasname"])
        elif "FuncCall" in call:
            self.function_aliases.add(_strings(call["FuncCall"]["funcname"])[-1])
        else:
            raise QueryError("an expression in FROM needs an alias")
