"""A small model also shows the value that it sorted or filtered by, though nobody asked for it."""

import re

from sqlglot import exp

from nl2sql_catalog.words import stems
from nl2sql_engine.repair.select_scope import RepairContext, SelectScope, on_a_copy

# What is asked for, and then what singles it out.
_REQUEST = re.compile(
    r"""(?:(?:what|which|who)(?:\ (?:is|are|was|were))?|find|list|show|give|return)\s
    (?P<head>.*?),?\ ?
    (?P<tail>\b(?:whose|that|which|who|where|when|with|ha[sd]|have|having|is|are|was|were
        |sorted|ordered|in\ (?:\w+\ ){0,2}order)\b.*)?""",
    re.IGNORECASE | re.VERBOSE,
).fullmatch
_ASKS_FOR_MORE = re.compile(
    r"\b(along|as well|each|per|every|grouped|(and|with) (their|its))\b|[;.?] "
    r"|(and|,) (wh\w+|how|the|number|also|show|list|give|find|return)\b",
    re.IGNORECASE,
).search
_ASKS_FOR_FIGURES = re.compile(
    r"\b(each|per|every|grouped|by|top|how|info\w*|details?)\b", re.I
).search
_FIGURES = set(stems("number count total sum average mean amount time frequency maximum minimum"))


@on_a_copy
def drop_unasked(query: exp.Expr, context: RepairContext) -> None:
    """The rows stay the same. Only a plainly worded English question says enough for this."""
    request = _REQUEST(context.question) if context.selects_too_much else None
    if not (request and isinstance(query, exp.Select)) or _ASKS_FOR_FIGURES(request["head"]):
        return
    if _ASKS_FOR_MORE(request["tail"] or "") or re.search(r"[.?] ", request["head"]):
        return
    asked, scope = set(stems(request["head"])), SelectScope(query, context)
    keys = [key.this for key in query.args["order"].expressions] if query.args.get("order") else []
    grouped = query.args["group"].expressions if query.args.get("group") else []
    if query.args.get("distinct") or query.is_star or any(key.is_int for key in keys + grouped):
        return
    kept = [item for item in query.expressions if not _is_unasked(item, keys, scope, asked)]
    names = [c.name for item in kept for c in item.find_all(exp.Column)]
    if all(item.find(exp.AggFunc) for item in query.expressions if item not in kept):
        names += [source.node.name for source in scope.sources]
    listed = len(re.split(r",? and |, ", request["head"]))
    # "the price of the dearest product" asks for a price, whatever its column is called.
    wanted = stems(re.split(r" (?:of|for|in|from) ", request["head"])[0])[-1:]
    is_kept = set(wanted) <= set(stems(" ".join(names))) and wanted
    if listed <= len(kept) < len(query.expressions) and is_kept:
        dropped = {i.alias.lower(): i.this for i in query.expressions if i.alias and i not in kept}
        query.set("expressions", kept)
        for column in scope.own(exp.Column):
            if (
                not column.text("table")
                and column.name.lower() in dropped
                and not scope.place(column)
            ):
                column.replace(dropped[column.name.lower()].copy())


def _is_unasked(item: exp.Expr, keys: list[exp.Expr], scope: SelectScope, asked: set[str]) -> bool:
    value = item.unalias()
    tested = [
        test.this
        for test in scope.own(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.EQ)
        if test.find_ancestor(exp.Where, exp.Having) and not isinstance(test.expression, exp.Column)
    ]
    uses = [*tested, *keys]
    is_used = any(use == value or (item.alias and use == exp.column(item.alias)) for use in uses)
    own = set(stems(" ".join(column.name for column in value.find_all(exp.Column))))
    if item.alias and set(stems(item.alias)) <= asked:
        return False
    if isinstance(value, exp.AggFunc):
        return (
            is_used and not asked & _FIGURES and (isinstance(value, exp.Count) or not asked & own)
        )
    return is_used and isinstance(value, exp.Column) and not asked & own
