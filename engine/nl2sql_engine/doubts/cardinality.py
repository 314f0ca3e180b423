"""Tells from keys alone whether a SELECT's joins can repeat the rows of one of its sources."""

from collections.abc import Collection

from sqlglot import exp

from nl2sql_engine.databases.parsing import conjuncts
from nl2sql_engine.databases.select_scope import SelectScope, Source, SourceColumn


def multipliers(scope: SelectScope, source: Source) -> list[Source]:
    """Returns the sources that may have several rows for one row of `source` in one group."""
    return _undecided(scope, {source})[0]


def is_likely_repeated(scope: SelectScope, source: Source) -> bool:
    """True if a key or a sample shows a join to many rows, where the data cannot be asked.

    A column that no key speaks of, such as an account number, is taken to be unique.
    """
    joined = {place for pair in scope.equalities() for place in pair}
    parents = {
        owner
        for owner, _ in _grouped(scope)
        if any({(owner, name) for name in key} <= joined for key in _keys(scope, owner))
    }
    others, fixed = _undecided(scope, {source, *parents})
    return any(_has_many(scope, other, {n for s, n in fixed if s is other}) for other in others)


def is_singled_out(scope: SelectScope, source: Source) -> bool:
    """True if the query groups or filters by a column that may name one row of the source."""
    columns = (source.column(name) for owner, name in _fixed(scope, ()) if owner is source)
    return any(not c or not c.profile or c.profile.is_unique for c in columns)


def inner_query(source: Source) -> exp.Expr | None:
    """Returns the query behind a subquery or a CTE."""
    node = source.node
    if isinstance(node, exp.Subquery):
        return node.unnest()
    ctes = (cte.this for cte in node.root().find_all(exp.CTE) if cte.alias == node.name)
    return next(ctes, None) if isinstance(node, exp.Table) and not node.db else None


def _undecided(scope: SelectScope, given: set[Source]) -> tuple[list[Source], set[SourceColumn]]:
    """Returns the sources whose row the given ones leave open, and the columns that they fix."""
    single = given | _absent(scope)
    while True:
        fixed = _fixed(scope, single)
        others = [source for source in scope.sources if source not in single]
        found = {
            source
            for source in others
            if any({(source, name) for name in key} <= fixed for key in _keys(scope, source))
        }
        if not found:
            return others, fixed
        single |= found


def _fixed(scope: SelectScope, single: Collection[Source]) -> set[SourceColumn]:
    """Returns the columns that have one value, given a group and a row of each of `single`."""
    fixed = _grouped(scope)
    sides = [
        (place, [_place(scope, column) for column in other.find_all(exp.Column)])
        for test in scope.conditions
        if isinstance(test, exp.EQ)
        for own, other in ((test.this, test.expression), (test.expression, test.this))
        if (place := _place(scope, own))
    ]
    while new := {
        place
        for place, inputs in sides
        if place not in fixed and all(not p or p[0] in single or p in fixed for p in inputs)
    }:
        fixed |= new
    return fixed


def _place(scope: SelectScope, node: exp.Expr) -> SourceColumn | None:
    owner = scope.owner(node) if isinstance(node, exp.Column) else None
    return (owner, node.name.lower()) if owner else None


def _grouped(scope: SelectScope) -> set[SourceColumn]:
    group = scope.select.args.get("group")
    return {place for key in (group.expressions if group else ()) if (place := _place(scope, key))}


def _absent(scope: SelectScope) -> set[Source]:
    """Returns the sources that are joined only to find the rows which have no match."""
    where = scope.select.args.get("where")
    joined = {place for pair in scope.equalities() for place in pair}
    return {
        place[0]
        for test in (conjuncts(where.this) if where else ())
        if isinstance(test, exp.Is) and test.expression == exp.null()
        if not test.args.get("negate") and (place := _place(scope, test.this))
        if place in joined or {place[1]} in _keys(scope, place[0])
    }


def _keys(scope: SelectScope, source: Source) -> list[set[str]]:
    """Returns the sets of columns that are known to be unique. That of a lone row is empty."""
    if table := source.table:
        referred = (key for other in scope.context.tables for key in other.foreign_keys)
        keys = [k.parent_columns for k in referred if k.parent == table.name and not k.inferred]
        # SQLite and MySQL let a foreign key refer to columns that are not unique.
        keys = keys if scope.context.dialect == "postgres" else []
        return [set(map(str.lower, key)) for key in (table.primary_key, *keys) if key]
    query = inner_query(source)
    if not isinstance(query, exp.Select):
        return []
    names = {item.unalias(): item.alias_or_name.lower() for item in query.expressions}
    if group := query.args.get("group"):
        is_plain = group.expressions and all(key in names for key in group.expressions)
        return [{names[key] for key in group.expressions}] if is_plain else []
    calls = SelectScope(query, scope.context).own(exp.AggFunc)
    if any(not call.find_ancestor(exp.Window) for call in calls):
        return [set()]
    return [set(names.values())] if query.args.get("distinct") else []


def _has_many(scope: SelectScope, source: Source, fixed: set[str]) -> bool:
    """True if the source likely has several rows for given values of the `fixed` columns."""
    if any(fixed and fixed < key for key in _keys(scope, source)):
        return True
    if source.table is None:
        return False
    references = [set(map(str.lower, key.columns)) for key in source.table.foreign_keys]
    if len(references) > 1 and all(columns <= fixed for columns in references):
        return False  # A table that links others mostly has each combination once.
    profiles = [column.profile for column in map(source.column, fixed) if column]
    if any(profile and profile.is_unique and source.table.is_whole for profile in profiles):
        return False
    has_repeats = len(profiles) == 1 and profiles[0] and not profiles[0].is_unique
    return bool(has_repeats) or any(columns <= fixed for columns in references)
