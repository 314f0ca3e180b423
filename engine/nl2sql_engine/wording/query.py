"""Whole queries in words."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import sqlglot
from sqlglot import exp

from nl2sql_engine.wording.values import Phraser, listed, spoken

UNREADABLE = "This SQL cannot be put into words by rule."
_OUR_QUALIFIERS = re.compile(r"""('[^']*'|"[^"]*")|OPERATOR\(pg_catalog\.(\S+?)\)|\bpg_catalog\.""")
_WORDED = ("with_", "expressions", "distinct", "from_", "joins", "where", "group", "having")
_ENDINGS = ("order", "offset", "limit")
_SET_OPERATIONS = {
    exp.Union: "the rows of {} together with those of {}",
    exp.Intersect: "the rows of {} that are also in {}",
    exp.Except: "the rows of {} that are not in {}",
}
_OUTER_SIDES = {
    "LEFT": ", keeping rows that have no match",
    "RIGHT": ", keeping its rows that have no match",
    "FULL": ", keeping rows of either that have no match",
}


@lru_cache(maxsize=1000)
def in_plain_words(sql: str, dialect: str) -> str:
    bare = _OUR_QUALIFIERS.sub(lambda found: found[1] or found[2] or "", sql)
    try:
        return f"Shows {_Reader(dialect, {}).query(sqlglot.parse_one(bare, dialect))}."
    except (sqlglot.errors.SqlglotError, RecursionError):
        return UNREADABLE


@dataclass(frozen=True)
class _Reader:
    dialect: str
    owners: Mapping[str, str]

    def query(self, node: exp.Expr) -> str:
        reader = replace(self, owners=self._owners(node))
        phrase = Phraser(self.dialect, reader.owners, self._inner(node).query)
        if isinstance(node, exp.Select):
            clauses = [*reader._select(node, phrase)]
        elif isinstance(node, exp.SetOperation):
            both = _SET_OPERATIONS[type(node)].format(phrase(node.this), phrase(node.expression))
            clauses = [both + ", without repeats" * bool(node.args.get("distinct"))]
        elif isinstance(node, exp.Subquery):
            clauses = [self.query(node.this)]
        else:
            return node.sql(self.dialect)
        return "; ".join([*clauses, *self._endings(node, phrase)])

    def _select(self, node: exp.Select, phrase: Phraser) -> Iterator[str]:
        source, distinct = node.args.get("from_"), node.args.get("distinct")
        shown = listed(map(phrase, node.expressions))
        yield f"{shown} from {self._source(source.this, phrase)}" if source else shown
        for join in node.args.get("joins") or ():
            yield self._join(join, phrase)
        if where := node.args.get("where"):
            yield f"only where {phrase(where.this)}"
        if group := node.args.get("group"):
            keys = [_by_position(key, node) for key in group.iter_expressions()]
            yield f"one row for each {listed(phrase(key).removeprefix('the ') for key in keys)}"
        if having := node.args.get("having"):
            yield f"only groups where {phrase(having.this)}"
        if distinct and (on := distinct.args.get("on")):
            yield f"only the first row for each {listed(map(phrase, on.expressions))}"
        elif distinct:
            yield "without repeats"
        for clause in node.iter_expressions():
            if clause.arg_key not in (*_WORDED, *_ENDINGS):
                yield clause.sql(self.dialect).strip()

    def _endings(self, node: exp.Expr, phrase: Phraser) -> Iterator[str]:
        if order := node.args.get("order"):
            for key in order.expressions:
                key.set("this", _by_position(key.this, node).copy())
            yield f"sorted by {phrase.order(order)}"
        if offset := node.args.get("offset"):
            yield f"skipping the first {phrase(offset.expression)}"
        if limit := node.args.get("limit"):
            is_plain = isinstance(limit, exp.Limit)
            yield f"only the first {phrase(limit.expression)}" if is_plain else limit.sql().strip()
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            yield f"here {spoken(cte.alias)}{_renaming(cte)} means {phrase(cte.this)}"

    def _join(self, join: exp.Join, phrase: Phraser) -> str:
        other = self._source(join.this, phrase)
        if (on := join.args.get("on")) and on != exp.true():
            how = f"matched with {other} where {phrase(on)}"
        elif using := join.args.get("using"):
            how = f"matched with {other} on the same {listed(spoken(name.name) for name in using)}"
        elif join.method:
            how = f"matched with {other} on the columns of the same name"
        else:
            how = f"paired with every row of {other}"
        return how + _OUTER_SIDES.get(join.side, "")

    def _source(self, node: exp.Expr, phrase: Phraser) -> str:
        if _is_table(node) and not node.args.keys() & {"joins", "sample", "pivots"}:
            name = self.owners.get(node.alias_or_name.lower()) or spoken(node.name)
            schemas = {table.db for table in node.root().find_all(exp.Table)} - {""}
            is_usual = self.dialect != "postgres" or schemas == {"public"}
            schema = "" if is_usual and len(schemas) < 2 else node.text("db")
            return name + (schema and f" in {spoken(schema)}") + _renaming(node)
        if isinstance(node, exp.Subquery):
            return phrase(node) + (node.alias and f", called {spoken(node.alias)}{_renaming(node)}")
        return node.sql(self.dialect)

    def _owners(self, node: exp.Expr) -> dict[str, str]:
        """A table that is read twice is told apart by its alias. A lone one goes unnamed."""
        own = self._names(node)
        return {**self.owners, **(dict.fromkeys(own, "") if len(own) == 1 else own)}

    def _inner(self, node: exp.Expr) -> "_Reader":
        """In a subquery, a column of the query around it is always named with its table."""
        own = self._names(node)
        outer = {alias: f"the outer {name}" for alias, name in own.items()}
        return replace(self, owners={**self.owners, **outer})

    def _names(self, node: exp.Expr) -> dict[str, str]:
        clauses = [node.args.get("from_"), *(node.args.get("joins") or ())]
        sources = [clause.this for clause in clauses if clause]
        names = {
            s.alias_or_name.lower(): spoken(s.name if _is_table(s) else s.alias) for s in sources
        }
        uses = Counter(names.values())
        return {
            alias: f"{name} {alias}" if uses[name] > 1 else name for alias, name in names.items()
        }


def _is_table(node: exp.Expr) -> bool:
    return isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)


def _renaming(node: exp.Expr) -> str:
    names = node.alias_column_names
    return f" ({', '.join(map(spoken, names))})" if names else ""


def _by_position(key: exp.Expr, query: exp.Expr) -> exp.Expr:
    """`GROUP BY 2` means the second output column."""
    outputs = query.selects if isinstance(query, exp.Query) and not query.is_star else []
    is_position = key.is_int and 0 < int(key.name or 0) <= len(outputs)
    return outputs[int(key.name) - 1].unalias() if is_position else key
