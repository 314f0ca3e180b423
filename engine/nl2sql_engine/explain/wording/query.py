"""Puts whole queries into words."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import sqlglot
from sqlglot import exp

from nl2sql_engine.explain.wording.values import Phraser, listed, spoken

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
_SET_CONDITIONS = {
    exp.Union: "or else the row is among {}",
    exp.Intersect: "the row is also among {}",
    exp.Except: "the row is not among {}",
}
SLOTS = ("Select", "From", "Join", "Where", "Group by", "Order by", "Limit")


class _Clause(NamedTuple):
    slot: str
    words: str
    lead: str = ""
    """What introduces it in a sentence, where no slot does."""


@lru_cache(maxsize=1000)
def in_plain_words(sql: str, dialect: str) -> str:
    try:
        return f"Shows {_Reader(dialect, {}, spoken).query(_parsed(sql, dialect))}."
    except (sqlglot.errors.SqlglotError, RecursionError):
        return UNREADABLE


def in_slots(sql: str, dialect: str) -> str:
    """Writes a query as QBridge's Gold Query: a line for each clause, with exact names."""
    try:
        clauses = list(_Reader(dialect, {}, str).slots(_parsed(sql, dialect)))
    except (sqlglot.errors.SqlglotError, RecursionError):
        return UNREADABLE
    filled = {slot: "; ".join(c.words for c in clauses if c.slot == slot) for slot in SLOTS}
    return "\n".join(f"{slot}: {words}" for slot, words in filled.items() if words)


def _parsed(sql: str, dialect: str) -> exp.Expr:
    bare = _OUR_QUALIFIERS.sub(lambda found: found[1] or found[2] or "", sql)
    return sqlglot.parse_one(bare, dialect)


@dataclass(frozen=True)
class _Reader:
    dialect: str
    owners: Mapping[str, str]
    name: Callable[[str], str]

    def query(self, node: exp.Expr) -> str:
        reader, phrase = self._within(node)
        if isinstance(node, exp.Select):
            clauses = [*reader._select(node, phrase)]
        elif isinstance(node, exp.SetOperation):
            both = _SET_OPERATIONS[type(node)].format(phrase(node.this), phrase(node.expression))
            clauses = [
                _Clause("", both + (", without repeats" if node.args.get("distinct") else ""))
            ]
        elif isinstance(node, exp.Subquery):
            clauses = [_Clause("", self.query(node.this))]
        else:
            return node.sql(self.dialect)
        clauses += self._endings(node, phrase)
        first, *others = clauses
        return first.words + "".join(
            f"{' ' if clause.slot == 'From' else '; '}{clause.lead}{clause.words}"
            for clause in others
        )

    def slots(self, node: exp.Expr) -> Iterator[_Clause]:
        reader, phrase = self._within(node)
        if isinstance(node, exp.Select):
            yield from reader._select(node, phrase)
        elif isinstance(node, exp.SetOperation | exp.Subquery):
            yield from self.slots(node.this)
        if isinstance(node, exp.SetOperation):
            yield _Clause("Where", _SET_CONDITIONS[type(node)].format(phrase(node.expression)))
        yield from self._endings(node, phrase)

    def _within(self, node: exp.Expr) -> tuple["_Reader", Phraser]:
        reader = replace(self, owners=self._owners(node))
        return reader, Phraser(self.dialect, reader.owners, self._inner(node).query, self.name)

    def _select(self, node: exp.Select, phrase: Phraser) -> Iterator[_Clause]:
        distinct = node.args.get("distinct")
        yield _Clause("Select", listed(map(phrase, node.expressions)))
        if source := node.args.get("from_"):
            yield _Clause("From", self._source(source.this, phrase), "from ")
        for join in node.args.get("joins") or ():
            yield self._join(join, phrase)
        if where := node.args.get("where"):
            yield _Clause("Where", phrase(where.this), "only where ")
        if group := node.args.get("group"):
            keys = [_by_position(key, node) for key in group.iter_expressions()]
            each = listed(phrase(key).removeprefix("the ") for key in keys)
            yield _Clause("Group by", each, "one row for each ")
        if having := node.args.get("having"):
            yield _Clause("Group by", f"only groups where {phrase(having.this)}")
        if distinct and (on := distinct.args.get("on")):
            each = listed(map(phrase, on.expressions))
            yield _Clause("Select", f"only the first row for each {each}")
        elif distinct:
            yield _Clause("Select", "without repeats")
        for clause in node.iter_expressions():
            if clause.arg_key not in (*_WORDED, *_ENDINGS):
                yield _Clause("Where", clause.sql(self.dialect).strip())

    def _endings(self, node: exp.Expr, phrase: Phraser) -> Iterator[_Clause]:
        if order := node.args.get("order"):
            for key in order.expressions:
                key.set("this", _by_position(key.this, node).copy())
            yield _Clause("Order by", phrase.order(order), "sorted by ")
        if offset := node.args.get("offset"):
            yield _Clause("Limit", f"skipping the first {phrase(offset.expression)}")
        if isinstance(limit := node.args.get("limit"), exp.Limit):
            yield _Clause("Limit", phrase(limit.expression), "only the first ")
        elif limit:
            yield _Clause("Limit", limit.sql().strip())
        if isinstance(node, exp.Query):
            for cte in node.ctes:
                meant = f"here {self.name(cte.alias)}{_renaming(cte)} means {phrase(cte.this)}"
                yield _Clause("Join", meant)

    def _join(self, join: exp.Join, phrase: Phraser) -> _Clause:
        other, lead = self._source(join.this, phrase), "matched with "
        if (on := join.args.get("on")) and on != exp.true():
            how = f"{other} where {phrase(on)}"
        elif using := join.args.get("using"):
            how = f"{other} on the same {listed(self.name(name.name) for name in using)}"
        elif join.method:
            how = f"{other} on the columns of the same name"
        else:
            how, lead = f"every row of {other}", "paired with "
        return _Clause("Join", how + _OUTER_SIDES.get(join.side, ""), lead)

    def _source(self, node: exp.Expr, phrase: Phraser) -> str:
        if _is_table(node) and not node.args.keys() & {"joins", "sample", "pivots"}:
            name = self.owners.get(node.alias_or_name.lower()) or self.name(node.name)
            schemas = {table.db for table in node.root().find_all(exp.Table)} - {""}
            is_usual = self.dialect != "postgres" or schemas == {"public"}
            schema = "" if is_usual and len(schemas) < 2 else node.text("db")
            return name + (schema and f" in {self.name(schema)}") + _renaming(node)
        if isinstance(node, exp.Subquery):
            return phrase(node) + (
                node.alias and f", called {self.name(node.alias)}{_renaming(node)}"
            )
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
            s.alias_or_name.lower(): self.name(s.name if _is_table(s) else s.alias) for s in sources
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
