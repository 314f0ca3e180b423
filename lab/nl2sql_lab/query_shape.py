"""What a query is made of, for comparing it with another."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import sqlglot
from sqlglot import exp

_CLAUSES = (exp.Where, exp.Group, exp.Having, exp.Order, exp.Limit, exp.Distinct, exp.SetOperation)


@dataclass(frozen=True)
class QueryShape:
    """The tables, columns and clauses of a query, for comparing it with another."""

    sql: str
    dialect: str

    @cached_property
    def statements(self) -> list[exp.Expr]:
        """The parsed statements. There are none if the SQL cannot be read."""
        with suppress(Exception):  # A model's text can trip the parser in any way.
            return list(filter(None, sqlglot.parse(self.sql, self.dialect)))
        return []

    @cached_property
    def tree(self) -> exp.Expr:
        return self.statements[0] if self.statements else exp.Null()

    @cached_property
    def tables(self) -> set[str]:
        ctes = {cte.alias.lower() for cte in self.tree.find_all(exp.CTE)}
        return {table.name.lower() for table in self.tree.find_all(exp.Table)} - ctes - {""}

    @cached_property
    def columns(self) -> set[str]:
        """The columns that it uses, without the names that it makes up itself."""
        aliases = {alias.alias.lower() for alias in self.tree.find_all(exp.Alias)}
        aliases |= {c.name.lower() for a in self.tree.find_all(exp.TableAlias) for c in a.columns}
        return {column.name.lower() for column in self.tree.find_all(exp.Column)} - aliases - {"*"}

    @cached_property
    def aggregates(self) -> Counter[str]:
        return Counter(call.key for call in self.tree.find_all(exp.AggFunc))

    @property
    def parts(self) -> set[str]:
        clauses = {clause.key for clause in self.tree.find_all(*_CLAUSES)}
        return {
            *clauses,
            *self.aggregates,
            *(f"{t}." for t in self.tables),
            *(f".{c}" for c in self.columns),
        }

    @property
    def is_ordered(self) -> bool:
        if not self.statements:
            return "order by" in " ".join(self.sql.lower().split())
        node = self.tree
        while isinstance(node, exp.Subquery) and not node.args.get("order"):
            node = node.this
        return bool(node.args.get("order"))

    def has(self, *kinds: type[exp.Expr]) -> bool:
        return self.tree.find(*kinds) is not None

    @cached_property
    def normal_form(self) -> str:
        """A text that ignores letter case, spacing, schemas and aliases."""
        tree = self.tree.copy()
        tables = list(tree.find_all(exp.Table))
        meant = {table.alias_or_name.lower(): table.name for table in tables}
        for column in tree.find_all(exp.Column):
            owner = meant.get(column.table.lower(), column.table) if len(self.tables) > 1 else ""
            column.set("table", exp.to_identifier(owner) if owner else None)
        for table in tables:
            table.set("alias", None)
            table.set("db", None)
        for alias in list(tree.find_all(exp.Alias)):
            alias.replace(alias.this)
        for name in tree.find_all(exp.Identifier):
            test = name.parent and name.parent.parent  # After `=`, double quotes may hold a value.
            name.set(
                "quoted",
                name.quoted and isinstance(test, exp.Predicate) and test.this is not name.parent,
            )
        return tree.sql(normalize=True) if self.statements else self.sql

    @property
    def hardness(self) -> str:
        """Its difficulty by Spider's rule, which counts clauses, subqueries and lists."""
        select = self.tree
        while isinstance(select, exp.SetOperation):
            select = select.this
        own = list(select.walk(prune=lambda n: n is not select and isinstance(n, exp.Select)))
        kinds = Counter(type(node) for node in own)
        basic = (exp.Where, exp.Group, exp.Order, exp.Limit, exp.Join, exp.Or, exp.Like)
        clauses = sum(kinds[kind] for kind in basic)
        nested = max(kinds[exp.Select] - 1, 0) + (select is not self.tree)
        where, group = select.args.get("where"), select.args.get("group")
        calls = [n for n in own if isinstance(n, exp.AggFunc) and not n.find_ancestor(exp.Having)]
        lists = sum(
            [
                len(calls) + kinds[exp.Not] > 1,
                len(select.expressions) > 1,
                bool(where and isinstance(where.this, exp.Connector)),
                bool(group and len(group.expressions) > 1),
            ]
        )
        if not nested and clauses <= 1 and not lists:
            return "easy"
        if not nested and ((lists <= 2 and clauses <= 1) or (clauses <= 2 and lists < 2)):
            return "medium"
        is_wide = (lists > 2 and clauses <= 2) or (clauses == 3 and lists <= 2)
        return (
            "hard"
            if (is_wide and not nested) or (clauses <= 1 and not lists and nested <= 1)
            else "extra"
        )
