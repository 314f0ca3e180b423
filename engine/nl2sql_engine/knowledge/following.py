"""Whether SQL computes a metric as its definition does."""

from collections.abc import Iterator

from sqlglot import exp

from nl2sql_engine.repair.dialects import readings
from nl2sql_engine.repair.scope import conjuncts

_IN_ANY_ORDER = (exp.Add, exp.Mul, exp.And, exp.Or, exp.EQ, exp.NEQ)
_WRAPPERS = (exp.Paren, exp.Alias, exp.Cast, exp.Round)


def follows(sql: str, definition: str, dialect: str) -> bool:
    """It has each of the definition's computed outputs and conditions, however it names tables."""
    query, defined = (next(readings(text, dialect), (None,))[0] for text in (sql, definition))
    if query is None or defined is None:
        return sql == definition
    return {_form(part) for part in _parts(defined)} <= {_form(node) for node in query.walk()}


def _parts(definition: exp.Expr) -> Iterator[exp.Expr]:
    for select in definition.find_all(exp.Select):
        outputs = (output.unalias() for output in select.expressions)
        yield from (o for o in outputs if not isinstance(o, exp.Column | exp.Star | exp.Literal))
        for clause in filter(None, map(select.args.get, ("where", "having"))):
            yield from conjuncts(clause.this)


def _form(node: exp.Expr) -> str:
    while isinstance(node, _WRAPPERS):
        node = node.this
    if isinstance(node, exp.Column | exp.Table | exp.Identifier):
        return node.name.lower()
    if isinstance(node, exp.Literal):
        return repr(node.name) if node.is_string else node.name.removesuffix(".0")
    if isinstance(node, _IN_ANY_ORDER):
        parts = sorted(map(_form, node.flatten()))
        parts = [part for part in parts if part != "1" or not isinstance(node, exp.Mul)]
        return parts[0] if len(parts) == 1 else f"{node.key}({', '.join(parts)})"
    own = str(node.this).lower() if isinstance(node.this, str | bool) else ""
    flags = [key for key in ("negate", "desc") if node.args.get(key)]
    return f"{node.key} {own}{flags}({', '.join(map(_form, node.iter_expressions()))})"
