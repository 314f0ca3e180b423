"""Rewrites a part of a query so that it can be kept: without aliases, comments and constants."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.schema import Place
from nl2sql_engine.databases.parsing import condition_text
from nl2sql_engine.databases.select_scope import QueryContext, SelectScope, Source
from nl2sql_engine.learning.constants import Codes, is_unit_or_scale

LONGEST_TEXT = 300
_KNOWN_FUNCTIONS = frozenset(["age", "julianday", "strftime", "now", "unixepoch"])
_CONSTANTS = (exp.Literal, exp.Var, exp.JSONPathKey)
_NEVER_KEPT = (exp.Query, exp.Star, exp.Window, exp.Parameter, exp.Placeholder)


@dataclass(frozen=True)
class Worded:
    """An expression as it may be kept."""

    text: str
    names: tuple[Place, ...]
    codes: tuple[Place, ...]
    is_whole: bool
    """False if a question mark stands for some constant."""


@dataclass(frozen=True)
class Wording:
    """The writer of what is kept from one query, whose columns all have their table's alias."""

    context: QueryContext
    codes: Codes

    def source(self, column: exp.Expr) -> Source | None:
        """Returns the stored table to which a column belongs."""
        if not (isinstance(column, exp.Column) and column.parent_select):
            return None
        source = SelectScope(column.parent_select, self.context).named(column.table)
        return source if source and source.column(column.name) else None

    def place(self, node: exp.Expr) -> Place | None:
        source = self.source(node)
        column = source and source.column(node.name)
        return (source.table.name, column.name) if source and source.table and column else None

    def places(self, node: exp.Expr) -> tuple[Place, ...]:
        return tuple(
            dict.fromkeys(filter(None, map(self.place, node.find_all(exp.Column, bfs=False))))
        )

    def word(self, node: exp.Expr, *, with_codes: bool = True) -> Worded | None:
        """Returns None unless the expression has only known columns, functions and constants."""
        copy, codes, is_whole = exp.Paren(this=node.copy()), [], True
        pairs = list(zip(_parts(node), _parts(copy.this), strict=True))
        for original, twin in pairs:
            if isinstance(original, exp.Column):
                if not (place := self.place(original)):
                    return None
                names = map(self.context.identifier, (place[1], place[0].name))
                twin.replace(exp.column(*names))
            elif not isinstance(original, _CONSTANTS):
                if not _is_plain(original):
                    return None
            elif not is_unit_or_scale(original):
                if with_codes and (place := self._coded(original, node)):
                    codes.append(place)
                elif isinstance(original, exp.Literal):
                    twin.replace(exp.var("?"))
                    is_whole = False
                else:
                    return None
        for listing in copy.find_all(exp.In):
            listing.set("expressions", sorted(listing.expressions, key=lambda item: item.name))
        text = condition_text(copy.this, self.context.dialect)
        if len(text) > LONGEST_TEXT or not text.isprintable() or self._is_ambiguous(node):
            return None
        return Worded(text, self.places(node), tuple(dict.fromkeys(codes)), is_whole)

    def _coded(self, constant: exp.Expr, whole: exp.Expr) -> Place | None:
        """Returns the one column that a constant goes with, if it is a code of that."""
        host = constant
        while host is not whole and host.parent and not self.places(host):
            host = host.parent
        places = self.places(host.this if isinstance(host, exp.Case) and host.this else host)
        is_code = len(places) == 1 and self.codes.is_code(places[0], constant.name)
        return places[0] if is_code else None

    def _is_ambiguous(self, node: exp.Expr) -> bool:
        """True if two of its aliases stand for tables of one name, as in a self-join."""
        columns = list(node.find_all(exp.Column))
        tables = {place[0].name for place in self.places(node)}
        return len({column.table for column in columns}) > len(tables)


def _parts(node: exp.Expr) -> Iterator[exp.Expr]:
    yield node
    if not isinstance(node, exp.Column | exp.DataType):
        for child in node.iter_expressions():
            yield from _parts(child)


def _is_plain(node: exp.Expr) -> bool:
    """False for each node that could carry text of the query's author."""
    if isinstance(node, exp.Anonymous):
        return node.name.lower() in _KNOWN_FUNCTIONS
    if isinstance(node, exp.DataType):
        return not node.is_type(exp.DataType.Type.USERDEFINED) and len(node.sql()) <= 20
    if isinstance(node, _NEVER_KEPT):
        return isinstance(node, exp.Star) and isinstance(node.parent, exp.Count)
    return not any(isinstance(value, str) for value in node.args.values())
