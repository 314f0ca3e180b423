"""Checks whether SQL computes a metric as its definition does, however the two are spelled."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.merge_subqueries import merge_subqueries

from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.knowledge.normal_form import (
    ROLE,
    ROW_COUNT,
    Test,
    argument_and_tests,
    form,
    implies,
    normal_tests,
)


@dataclass(frozen=True)
class Total:
    """One aggregate of a query, with the conditions that each of its rows passes."""

    form: str
    tests: frozenset[Test]
    tables: frozenset[str]
    call: exp.Expr = field(compare=False)

    def serves_as(self, wanted: "Total") -> bool:
        # Only a count of rows has no column that says which table it is of.
        has_tables = self.form != ROW_COUNT or wanted.tables <= self.tables
        return self.form == wanted.form and has_tables and implies(self.tests, wanted.tests)


def follows(sql: str, definition: str, dialect: str) -> bool:
    """True if the SQL has each formula of the definition, over rows that pass its conditions."""
    query, defined = (_read(text, dialect) for text in (sql, definition))
    if query is None or defined is None:
        return sql == definition
    try:
        _mark_other_tables(query, defined)
        plain = exp.Column | exp.Star | exp.Literal
        outputs = (item.unalias() for item in defined.selects)
        totals, wanted = list(_totals(query)), list(_totals(defined))
        if not wanted and not implies(_all_tests(query), _all_tests(defined)):
            return False
        _mark_roles(totals, wanted)
        formulas = {form(output) for output in outputs if not isinstance(output, plain)}
        return (
            formulas <= set(map(form, query.walk()))
            and all(any(own.serves_as(total) for own in totals) for total in wanted)
            and (_drops_fractions(defined) or not _drops_fractions(query))
        )
    except RecursionError:
        return sql == definition


def _mark_roles(totals: Sequence[Total], wanted: Sequence[Total]) -> None:
    """Marks each aggregate with the narrowest one of the definition that it can stand for."""
    roles = sorted(wanted, key=lambda total: (-len(total.tests), -len(total.tables)))
    for total in (*totals, *wanted):
        if served := [role for role in roles if total.serves_as(role)]:
            total.call.meta[ROLE] = f"#{roles.index(total if total in served else served[0])}"


def _drops_fractions(query: exp.Expr) -> bool:
    """True if one of the metric's totals may be divided as a whole number, as in `cents / 100`."""
    for division in query.find_all(exp.Div):
        calls = [*division.find_all(exp.AggFunc), division.find_ancestor(exp.AggFunc)]
        is_of_metric = any(call and ROLE in call.meta for call in calls)
        has_fraction = division.find(exp.Cast, exp.Avg) or not all(
            number.is_int for number in division.find_all(exp.Literal) if number.is_number
        )
        if division.args.get("typed") and is_of_metric and not has_fraction:
            return True
    return False


def _read(sql: str, dialect: str) -> exp.Query | None:
    """Returns the query, with the outputs of its subqueries written in the place of their uses."""
    query = next(readings(sql, dialect), (None,))[0]
    if not isinstance(query, exp.Query):
        return None
    for column in query.find_all(exp.Column):
        sources = _sources(column.parent_select)
        if not column.table and len(sources) == 1 and sources[0].alias_or_name:
            column.set("table", exp.to_identifier(sources[0].alias_or_name))
    try:
        query = merge_subqueries(query.copy())
    except SqlglotError:
        return query
    for column in list(query.find_all(exp.Column)):
        if (output := _output_behind(column)) and output.find(exp.AggFunc):
            column.meta["stands_for"] = output
    return query


def _sources(select: exp.Select | None) -> list[exp.Expr]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())] if select else []
    return [clause.this for clause in clauses if clause]


def _inner_selects(select: exp.Select | None) -> Iterator[tuple[str, exp.Select]]:
    """Yields the subqueries and CTEs that a SELECT reads, each with its alias."""
    ctes = {cte.alias: cte for cte in select.root().find_all(exp.CTE)} if select else {}
    for source in _sources(select):
        inner = ctes.get(source.name) if isinstance(source, exp.Table) else source
        if inner and isinstance(inner.this, exp.Select) and inner.this is not select:
            yield source.alias_or_name, inner.this


def _output_behind(column: exp.Column) -> exp.Expr | None:
    for alias, inner in _inner_selects(column.parent_select):
        for output in inner.selects if column.table in ("", alias) else ():
            if output.alias.lower() == column.name.lower():
                return output.unalias()
    return None


def _table_of(column: exp.Column) -> str:
    sources = (s for s in _sources(column.parent_select) if isinstance(s, exp.Table))
    return next((s.name.lower() for s in sources if s.alias_or_name == column.table), "")


def _mark_other_tables(query: exp.Expr, defined: exp.Expr) -> None:
    """Renames the query's columns that have a defined column's name, but are another table's."""
    meant = {(_table_of(column), column.name.lower()) for column in defined.find_all(exp.Column)}
    ctes = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for column in query.find_all(exp.Column):
        table, name = _table_of(column), column.name.lower()
        if table and table not in ctes and meant.isdisjoint([(table, name), ("", name)]):
            column.set("this", exp.to_identifier(f"{table}.{name}"))


def _totals(query: exp.Expr) -> Iterator[Total]:
    for call in query.find_all(exp.AggFunc):
        if select := call.parent_select:
            own = argument_and_tests(call)[1]
            read = {column.table for column in call.find_all(exp.Column)}
            tests = own | _row_tests(select, read)
            yield Total(form(call, with_scale=False), tests, _tables(select), call)


def _tables(select: exp.Select) -> frozenset[str]:
    own = frozenset(s.name.lower() for s in _sources(select) if isinstance(s, exp.Table))
    return own.union(*(_tables(inner) for _, inner in _inner_selects(select)))


def _row_tests(select: exp.Select, read: Collection[str] = ()) -> frozenset[Test]:
    """Returns the conditions of every row of a SELECT that has values of the aliases in `read`."""
    tests: set[Test] = set()
    for clause in filter(None, map(select.args.get, ("where", "having"))):
        tests |= normal_tests(clause.this)
    for join in select.args.get("joins") or ():
        own = normal_tests(join.args["on"]) if join.args.get("on") else frozenset()
        tests |= set() if join.side else own  # An outer join's condition drops no row.
    optional = {join.alias_or_name for join in select.args.get("joins") or () if join.side}
    for alias, inner in _inner_selects(select):
        if alias in read or alias not in optional:
            tests |= _row_tests(inner)
    return frozenset(tests)


def _all_tests(query: exp.Expr) -> frozenset[Test]:
    selects = (s for s in query.find_all(exp.Select) if not s.find_ancestor(exp.Where, exp.Having))
    return frozenset(test for select in selects for test in _row_tests(select))
