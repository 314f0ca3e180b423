"""Writes the queries that ask the data how often a SELECT's joins repeat the rows of a source."""

from sqlglot import exp

from nl2sql_engine.databases.parsing import conjuncts
from nl2sql_engine.databases.select_scope import SelectScope, Source
from nl2sql_engine.doubts.cardinality import inner_query
from nl2sql_engine.doubts.doubt import as_probe

_ROW = "nl2sql_row"
_MERGES_ROWS = ("group", "distinct", "limit")


def repeat_probe(scope: SelectScope, source: Source, counted: list[exp.Expr]) -> str:
    """Returns a query for the most repeats of a row in one group, and the most rows in such groups.

    Both are null if no row is repeated. Only rows that meet the `counted` conditions matter.
    """
    original, probe = scope.select, scope.select.copy()
    clauses = [probe.args["from_"], *probe.args["joins"]]
    identity = _identity(source, clauses[scope.sources.index(source)])
    conditions, groups = _uncorrelated(scope)
    names = [f"g{place}" for place in range(len(groups))]
    rows = exp.Select(from_=clauses[0], joins=clauses[1:])
    rows = rows.select(*map(exp.alias_, groups, names), "count(*) AS repeats")
    rows = rows.where(*conditions, *counted, identity[0].is_(exp.null()).not_())
    rows = rows.group_by(*map(str, range(1, len(groups) + 1)), *identity)
    by_group = exp.select("max(repeats) AS most", "count(*) AS members").from_(rows.subquery("r"))
    query = exp.select("max(most)", "max(members)").from_(by_group.group_by(*names).subquery("g"))
    query.set("with_", _ctes_in_reach(original))
    return as_probe(query.where("most > 1"), scope.context.dialect)


def total_within(scope: SelectScope, source: Source, call: exp.Expr) -> SelectScope | None:
    """Returns a SELECT that takes a total inside the subquery whose column the total is over.

    Each column by which the outer query joins, filters or groups becomes a group.
    """
    inner = inner_query(source)
    if not isinstance(inner, exp.Select) or any(map(inner.args.get, _MERGES_ROWS)):
        return None
    own = SelectScope(inner, scope.context)
    if any(not total.find_ancestor(exp.Window) for total in own.own(exp.AggFunc)):
        return None
    outputs = {item.alias_or_name: item.unalias() for item in inner.expressions}
    clauses = filter(None, [*scope.conditions, scope.select.args.get("group")])
    choosing = [
        c for part in clauses for c in part.find_all(exp.Column) if scope.owner(c) is source
    ]
    taken = list(call.find_all(exp.Column))
    if not all(scope.owner(c) is source and c.name in outputs for c in [*choosing, *taken]):
        return None
    if any(outputs[column.name].find(exp.Window) for column in [*choosing, *taken]):
        return None
    total = call.transform(lambda n: outputs[n.name].copy() if isinstance(n, exp.Column) else n)
    select = inner.select(total, append=False)
    select.set("order", None)
    select.set("with_", _ctes_in_reach(inner))
    groups = [outputs[column.name].copy() for column in choosing]
    return SelectScope(select.group_by(*groups), scope.context)


def _identity(source: Source, clause: exp.Expr) -> list[exp.Column]:
    """Returns the columns that tell a source's rows apart. One without a key is numbered."""
    alias = source.qualifier
    if source.table and source.table.primary_key:
        return [exp.column(name, alias) for name in source.table.primary_key]
    everything = exp.Column(this=exp.Star(), table=alias.copy())
    numbered = exp.select(everything, f"row_number() OVER () AS {_ROW}").from_(clause.this.copy())
    clause.set("this", numbered.subquery(exp.TableAlias(this=alias.copy())))
    return [exp.column(_ROW, alias)]


def _uncorrelated(scope: SelectScope) -> tuple[list[exp.Expr], list[exp.Expr]]:
    """Returns the WHERE conditions and the groups. Each row of an outer query makes a group."""
    where, group = scope.select.args.get("where"), scope.select.args.get("group")
    outputs = {item.alias: item.unalias() for item in scope.select.expressions}
    groups = [
        outputs.get(key.name, key) if isinstance(key, exp.Column) and not key.table else key
        for key in (group.expressions if group else ())
    ]
    if group:  # The finest groups of ROLLUP and its like.
        sets = group.find_all(exp.Rollup, exp.Cube, exp.GroupingSets)
        groups = [key for key in groups if not key.find(exp.Rollup, exp.Cube, exp.GroupingSets)]
        groups += [column for each in sets for column in each.find_all(exp.Column)]
    outer = {s.alias for s in scope.in_reach} - {source.alias for source in scope.sources}
    conditions = []
    for test in conjuncts(where.this) if where else ():
        columns = list(test.find_all(exp.Column))
        if not any(column.table.lower() in outer for column in columns):
            conditions.append(test.copy())
        else:
            groups += filter(scope.owner, columns)
    return conditions, [key.copy() for key in groups]


def _ctes_in_reach(select: exp.Expr) -> exp.With | None:
    ctes: list[exp.Expr] = []
    is_recursive = False
    node: exp.Expr | None = select
    while node:
        if clause := node.args.get("with_"):
            ctes = [cte.copy() for cte in clause.expressions] + ctes
            is_recursive |= bool(clause.args.get("recursive"))
        node = node.parent
    return exp.With(expressions=ctes, recursive=is_recursive) if ctes else None
