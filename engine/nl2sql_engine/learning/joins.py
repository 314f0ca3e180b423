"""Finds the joins of a query that is being learnt from, each with its whole condition."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from nl2sql_catalog.schema import ForeignKey, Place, TableName
from nl2sql_engine.databases.parsing import conjuncts
from nl2sql_engine.databases.select_scope import SelectScope
from nl2sql_engine.learning.observation import Finding
from nl2sql_engine.learning.wording import Worded, Wording


@dataclass(frozen=True)
class Joins:
    """The joins of one query, and which of their tables are parents of which."""

    scopes: Sequence[SelectScope]
    wording: Wording

    def findings(self, word: Callable[[exp.Expr], Worded | None]) -> Iterator[Finding]:
        for tests in self._conditions():
            pairs = list(filter(None, map(self._equated, tests)))
            parts = list(filter(None, map(word, tests)))
            if not pairs or len(parts) < len(tests):
                continue  # A part of a condition would mislead.
            names = tuple(sorted({place for part in parts for place in part.names}))
            codes = tuple(sorted({place for part in parts for place in part.codes}))
            child, key = self._as_key(pairs) if len(pairs) == len(tests) else (None, None)
            table = child or Counter(table for table, _ in names).most_common(1)[0][0]
            text = " AND ".join(sorted(map(_in_one_order, tests, parts)))
            yield Finding("join", table, text, names, codes, key=key)

    def ancestors(self, table: TableName) -> set[TableName]:
        """Returns the tables of which each row of this one is joined to a single row."""
        found = set(self._parents[table])
        while more := {p for child in found for p in self._parents[child]} - found:
            found |= more
        return found - {table}

    def finest(self, tables: Sequence[TableName]) -> TableName:
        """Returns the table whose rows a join of these has."""
        return max(tables, key=lambda table: len(self.ancestors(table)))

    @cached_property
    def _parents(self) -> dict[TableName, set[TableName]]:
        pairs = [self._equated(test) for scope in self.scopes for test in scope.conditions]
        parents = defaultdict(set)
        for pair in filter(None, pairs):
            child, key = self._as_key([pair])
            if child and key:
                parents[child].add(key.parent)
        return parents

    def _conditions(self) -> Iterator[list[exp.Expr]]:
        """Yields each ON clause, and the conditions in WHERE between each two tables."""
        for scope in self.scopes:
            yield from (conjuncts(join.args["on"]) for join in scope.joins if join.args.get("on"))
            between = defaultdict(list)
            where = scope.select.args.get("where")
            for test in conjuncts(where.this) if where else ():
                between[frozenset(table for table, _ in self.wording.places(test))].append(test)
            yield from (tests for tables, tests in between.items() if len(tables) == 2)

    def _equated(self, test: exp.Expr) -> tuple[Place, Place] | None:
        """Returns the columns of `a.x = b.y`, or of `a.x IN (SELECT b.y ...)`."""
        if isinstance(test, exp.In) and (subquery := test.args.get("query")):
            if not (isinstance(inner := subquery.unnest(), exp.Query) and inner.selects):
                return None
            sides = [test.this, inner.selects[0].unalias()]
        elif isinstance(test, exp.EQ):
            sides = [test.this, test.expression]
        else:
            return None
        one, other = map(self.wording.place, sides)
        return (one, other) if one and other and one[0] != other[0] else None

    def _as_key(
        self, pairs: Sequence[tuple[Place, Place]]
    ) -> tuple[TableName | None, ForeignKey | None]:
        """Returns the child and its key, if the columns on one side are unique in their table."""
        tables = sorted({table for pair in pairs for table, _ in pair})
        if len(tables) != 2:
            return None, None
        options = []
        for child, parent in (tables, tables[::-1]):
            own, its = (tuple(dict(pair)[table] for pair in pairs) for table in (child, parent))
            if certainty := self._uniqueness(parent, its):
                options.append((certainty, child, ForeignKey(own, parent, its, inferred=True)))
        return max(options, key=lambda option: option[0])[1:] if options else (None, None)

    def _uniqueness(self, name: TableName, columns: Sequence[str]) -> int:
        """Returns 2 for a declared key, 1 for a column whose sample repeats no value, or else 0."""
        table = self.wording.codes.catalog.tables[name]
        if set(columns) in map(set, (table.primary_key, *table.unique_keys)):
            return 2
        column = table.column(columns[0])
        return bool(len(columns) == 1 and column and column.profile and column.profile.is_unique)


def _in_one_order(test: exp.Expr, worded: Worded) -> str:
    """Writes `a.x = b.y` and `b.y = a.x` alike."""
    sides = worded.text.split(" = ")
    is_plain = isinstance(test, exp.EQ) and len(sides) == 2 and len(worded.names) == 2
    return " = ".join(sorted(sides)) if is_plain else worded.text
