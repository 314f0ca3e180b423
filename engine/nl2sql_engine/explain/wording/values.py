"""Puts values and conditions into words."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp

from nl2sql_catalog.words import split_words

_BINARY: dict[type[exp.Expr], str] = {
    exp.EQ: "is",
    exp.NEQ: "is not",
    exp.GT: "is more than",
    exp.GTE: "is at least",
    exp.LT: "is less than",
    exp.LTE: "is at most",
    exp.NullSafeEQ: "is the same as",
    exp.NullSafeNEQ: "differs from",
    exp.And: "and",
    exp.Or: "or",
    exp.Add: "plus",
    exp.Sub: "minus",
    exp.Mul: "times",
    exp.Div: "divided by",
    exp.Mod: "modulo",
    exp.DPipe: "followed by",
}
_UNARY: dict[type[exp.Expr], str] = {
    exp.Sum: "the total of {}",
    exp.Avg: "the average of {}",
    exp.Max: "the highest {}",
    exp.Min: "the lowest {}",
    exp.Lower: "{} in lower case",
    exp.Upper: "{} in upper case",
    exp.Length: "the length of {}",
    exp.Abs: "the size of {}",
    exp.Year: "the year of {}",
    exp.Month: "the month of {}",
    exp.Neg: "minus {}",
    exp.Exists: "there is any of {}",
    exp.Any: "any of {}",
    exp.All: "all of {}",
    exp.TsOrDsToDate: "{}",
    exp.TsOrDsToTimestamp: "{}",
}
_CONSTANTS: dict[type[exp.Expr], str] = {
    exp.CurrentDate: "today",
    exp.CurrentTimestamp: "now",
    exp.Null: "nothing",
    exp.RowNumber: "the position",
    exp.Rank: "the rank",
    exp.DenseRank: "the rank without gaps",
}


def listed(items: Iterable[str], last_word: str = "and") -> str:
    *others, last = [*items] or [""]
    return f"{', '.join(others)} {last_word} {last}" if others else last


def spoken(name: str) -> str:
    return " ".join(split_words(name)) if name.isascii() and name.isidentifier() else name


@dataclass(frozen=True)
class Phraser:
    """A writer of words for the expressions of one SELECT."""

    dialect: str
    owners: Mapping[str, str]
    """What to call each alias before a column's name."""
    subquery: Callable[[exp.Expr], str]
    name: Callable[[str], str]

    def __call__(self, node: exp.Expr) -> str:
        kind, parts = type(node), _parts(node)
        if kind in _BINARY:
            one, other = (self._operand(side, node) for side in (node.this, node.expression))
            return f"{one} {_BINARY[kind]} {other}"
        if kind in _UNARY and parts == {"this"}:
            return _UNARY[kind].format(self._whole(node.this))
        if kind in _CONSTANTS and not parts:
            return _CONSTANTS[kind]
        return self._value(node, parts) or self._test(node, "") or node.sql(self.dialect)

    def order(self, order: exp.Expr) -> str:
        keys = []
        for key in order.expressions:
            direction = "highest" if key.args.get("desc") else "lowest"
            # Who asks for the highest does not expect rows that have no value.
            is_odd = key.args.get("desc") and key.args.get("nulls_first")
            after = (
                " but after any that lack it" if is_odd and isinstance(key.this, exp.Column) else ""
            )
            keys.append(f"{self(key.this)}, {direction} first{after}")
        return ", then by ".join(keys)

    def _whole(self, node: exp.Expr) -> str:
        return f"({self(node)})" if type(node) in _BINARY else self(node)

    def _operand(self, node: exp.Expr, parent: exp.Expr) -> str:
        is_mixed = isinstance(node, exp.Connector) and type(node) is not type(parent)
        return (
            f"({self(node)})" if is_mixed or isinstance(node, exp.Round | exp.Cast) else self(node)
        )

    def _value(self, node: exp.Expr, parts: set[str]) -> str | None:
        match node:
            case exp.Column():
                name = "every column" if node.is_star else self.name(node.name)
                owner = self.owners.get(node.table.lower())
                return f"{name} of {owner}" if owner else name
            case exp.Star() if not parts:
                return "every column"
            case exp.Alias():
                return f"{self(node.this)} (as {self.name(node.alias)})"
            case exp.Paren():
                return f"({self(node.this)})"
            case exp.Query():
                return f"[{self.subquery(node)}]"
            case exp.Count() if node.this is None or node.this.is_star or node.this.is_number:
                return "the number of rows"
            case exp.Count() if isinstance(node.this, exp.Distinct):
                return f"the number of {self(node.this)}"
            case exp.Count():
                return f"the number of rows that have {self(node.this)}"
            case exp.Distinct() if parts == {"expressions"}:
                return f"different values of {listed(map(self, node.expressions))}"
            case exp.Round() if parts <= {"this", "decimals"}:
                places = self(node.args["decimals"]) if "decimals" in parts else "0"
                return f"{self._whole(node.this)} rounded to {places} places"
            case exp.Cast() if parts == {"this", "to"}:
                return f"{self._whole(node.this)} as {node.to.sql(self.dialect).lower()}"
            case exp.Coalesce():
                return f"({', or failing that '.join(map(self, [node.this, *node.expressions]))})"
            case exp.Nullif():
                return f"({self(node.this)}, unless it is {self(node.expression)})"
            case exp.Extract():
                return f"the {node.name.lower()} of {self(node.expression)}"
            case exp.TimestampTrunc() | exp.DateTrunc() if parts == {"this", "unit"}:
                return f"the start of the {node.text('unit').lower()} of {self(node.this)}"
            case exp.Interval() if node.this and node.this.name:
                return f"{node.this.name} {node.text('unit').lower()}".strip()
            case exp.Filter():
                return f"{self(node.this)} (only where {self(node.expression.this)})"
            case exp.Case():
                return self._choice(node)
            case exp.Window() if parts <= {"this", "partition_by", "order", "over"}:
                return self._window(node)
        return None

    def _test(self, node: exp.Expr, no: str) -> str | None:
        no = ("" if no else "not ") if node.args.get("negate") else no
        match node:
            case exp.Not():
                inner = node.this
                return self._test(inner, "not ") or f"not {self._whole(inner)}"
            case exp.Exists() if no:
                return f"there is none of {self(node.this)}"
            case exp.Is():
                state = (
                    "missing" if isinstance(node.expression, exp.Null) else self(node.expression)
                )
                return f"{self(node.this)} is {no}{state}"
            case exp.Between() if not node.args.get("symmetric"):
                low, high = self(node.args["low"]), self(node.args["high"])
                return f"{self(node.this)} is {no}from {low} to {high}"
            case exp.In() if node.expressions or node.args.get("query"):
                among = listed(map(self, node.expressions or [node.args["query"]]))
                return f"{self(node.this)} is {no}among {among}"
            case exp.Like() | exp.ILike():
                case = " in any letter case" if isinstance(node, exp.ILike) else ""
                return f"{self(node.this)} is {no}like {self(node.expression)}{case}"
        return None

    def _choice(self, node: exp.Case) -> str:
        subject = f"{self(node.this)} is " if node.this else ""
        cases = [f"{self(c.args['true'])} if {subject}{self(c.this)}" for c in node.args["ifs"]]
        return f"({', else '.join([*cases, self(node.args.get('default') or exp.null())])})"

    def _window(self, node: exp.Window) -> str:
        groups, order = node.args.get("partition_by"), node.args.get("order")
        among = f"rows of the same {listed(map(self, groups))}" if groups else "all rows"
        so_far = " so far" if order and type(node.this) in (*_UNARY, exp.Count, exp.Filter) else ""
        by = f" by {self.order(order)}" if order else ""
        return f"({self(node.this)}{so_far} among {among}{by})"


def _parts(node: exp.Expr) -> set[str]:
    """Returns the node's arguments that were written, and not the parser's own notes."""
    return {
        name
        for name, value in node.args.items()
        if isinstance(value, exp.Expr) or (isinstance(value, list) and value)
    }
