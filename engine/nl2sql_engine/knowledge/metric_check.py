"""Checks whether SQL computes a metric as its definition does."""

from sqlglot import exp

from nl2sql_engine.databases.parsing import conjuncts, readings

_IN_ANY_ORDER = (exp.Add, exp.Mul, exp.And, exp.Or, exp.EQ, exp.NEQ)
_WRAPPERS = (exp.Paren, exp.Alias, exp.Cast, exp.Round)


def follows(sql: str, definition: str, dialect: str) -> bool:
    """True if the SQL has each computed output and each condition of the definition."""
    query, defined = (next(readings(text, dialect), (None,))[0] for text in (sql, definition))
    if query is None or defined is None:
        return sql == definition
    outputs = (e.unalias() for select in defined.find_all(exp.Select) for e in select.expressions)
    plain = exp.Column | exp.Star | exp.Literal
    try:
        computed = {_form(output) for output in outputs if not isinstance(output, plain)}
        return computed <= set(map(_form, query.walk())) and _tests(defined) <= _tests(query)
    except RecursionError:
        return sql == definition


def _tests(query: exp.Expr) -> set[str]:
    """Returns the conditions that every row must pass."""
    return {
        clause.text("side") + _form(test)
        for clause in query.find_all(exp.Where, exp.Having, exp.Join)
        if not clause.find_ancestor(exp.Where, exp.Having)
        and (condition := clause.args.get("on" if isinstance(clause, exp.Join) else "this"))
        for test in conjuncts(condition)
    }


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
