"""Applies one login's `[[policy]]`: which tables it may read, and which rows and columns of them.

Names in a policy match in any letter case, and a bare table name protects it in every schema.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import sqlglot
from sqlglot import exp

from nl2sql_catalog.errors import BadInput, NotPermitted
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.databases.parsing import parse_expression
from nl2sql_engine.options import PolicyOptions


@dataclass(frozen=True)
class Relation:
    """A table or view as it is right now, with all that a policy must know of it."""

    name: TableName
    columns: Mapping[str, bool]
    """The columns in order, each with whether the caller's own grants let it be read."""
    primary_key: Sequence[str] = ()
    reaches: Collection[TableName] = ()
    """The tables whose rows it shows or shares: a view's tables, or its inheritance tree."""
    opaque: bool = False
    """True if it could show anything, as a foreign table or a view with unknown code can."""


@dataclass(frozen=True)
class PolicyFacts:
    """The facts from the database's catalog that a policy is applied to."""

    relations: Mapping[TableName, Relation]
    named: Collection[TableName]
    """The tables that the policy's names match."""
    home: str
    """The default schema."""


@dataclass(frozen=True)
class PolicySubquery:
    """The subquery that takes a protected table's place, with its masks and row filter."""

    table: TableName
    columns: Sequence[str]
    masks: Mapping[str, str]
    """The expression that replaces a column, by the column's name in lower case."""
    row_filter: str | None
    primary_key: Sequence[str] = ()
    barrier: bool = True

    def select(self, quote: Callable[..., str], prefix: str = "") -> str:
        """Returns the query up to its WHERE. `prefix` stands before the table's name."""
        cells = (f"{self.masks.get(n.lower(), quote(n))} AS {quote(n)}" for n in self.columns)
        return f"SELECT {', '.join(cells)} FROM {prefix}{quote(*self.table)}"


def not_in_policy(table: str) -> NotPermitted:
    return NotPermitted(
        f"permission denied for table {table}", hint="Your policy does not name it."
    )


def policy_misfit(problem: str) -> NotPermitted:
    return NotPermitted(
        f"your policy does not fit this database: {problem}",
        hint="An admin must correct the [[policy]]; `nl2sql doctor` shows how.",
    )


def matches(pattern: str, table: TableName) -> bool:
    return pattern.lower() in (table.name.lower(), str(table).lower())


class Policy:
    """One `[[policy]]`, with the attributes of one login filled into its expressions."""

    def __init__(self, options: PolicyOptions, login: str, dialect: str) -> None:
        self.options = options
        self._dialect = dialect
        values = {**options.attributes.get(login, {}), "user": login}
        self._rows = {table: self._bind(text, values) for table, text in options.rows.items()}
        self._masks = {column: self._bind(text, values) for column, text in options.mask.items()}
        terms = [options.tables and sorted(options.tables), sorted(options.hide)]
        bound = [sorted((k, v.sql()) for k, v in d.items()) for d in (self._rows, self._masks)]
        self.digest = hashlib.sha256(json.dumps([*terms, *bound]).encode()).hexdigest()[:32]

    @property
    def named_tables(self) -> set[str]:
        return self.options.protected_tables.union(self.options.tables or ())

    def protects(self, table: TableName) -> bool:
        return any(matches(pattern, table) for pattern in self.options.protected_tables)

    def missing_tables(self, existing: Collection[TableName]) -> list[str]:
        """Returns the protected names that match no table.

        Without a list of tables, a misspelled or renamed one would be open to all.
        """
        patterns = self.options.protected_tables if self.options.tables is None else ()
        return sorted(p for p in patterns if not any(matches(p, table) for table in existing))

    def opens(self, table: TableName, facts: PolicyFacts) -> bool:
        relation, existing, home = facts.relations[table], facts.named, facts.home
        if missing := self.missing_tables(existing):
            raise policy_misfit(f"there is no table {missing[0]}")
        if self.options.tables is not None:
            # A bare name opens its namesakes elsewhere only if the default schema has none.
            elsewhere = table.schema != home and TableName(home, table.name) in existing
            patterns = [p for p in self.options.tables if "." in p or not elsewhere]
            return any(matches(pattern, table) for pattern in patterns)
        if self.protects(table) or not self.options.protected_tables:
            return True
        return not relation.opaque and not any(map(self.protects, relation.reaches))

    def closed(self, facts: PolicyFacts) -> list[TableName]:
        """Returns the tables and views among the facts that the login may not read."""
        return [table for table in facts.relations if not self.opens(table, facts)]

    def narrow(
        self, granted: Mapping[TableName, Access], facts: PolicyFacts
    ) -> dict[TableName, Access]:
        """Returns what the policy leaves of the caller's grants."""
        left = {}
        for name, relation in facts.relations.items():
            if name in granted and self.opens(name, facts):
                left[name] = granted[name]
                if self.protects(name):
                    columns = frozenset(self.visible_columns(relation))
                    left[name] = replace(granted[name], columns=columns, protected=True)
        return left

    def subquery(self, relation: Relation) -> PolicySubquery | None:
        table = relation.name
        if not self.protects(table):
            return None
        if self.missing_columns(relation):  # It may live on under a new name.
            raise policy_misfit(f"it names a column that {table.name} lacks")
        masks, columns = self.masks(table), self.visible_columns(relation)
        intact = all(key in columns and key.lower() not in masks for key in relation.primary_key)
        key = relation.primary_key if intact else ()
        return PolicySubquery(table, columns, masks, self.row_filter(table), key)

    def hidden(self, table: TableName) -> set[str]:
        return {column for column, _ in _columns_of(table, self.options.hide)}

    def missing_columns(self, relation: Relation) -> set[str]:
        named = _columns_of(relation.name, [*self.options.hide, *self._masks])
        return {column for column, _ in named} - {name.lower() for name in relation.columns}

    def visible_columns(self, relation: Relation) -> list[str]:
        hidden = self.hidden(relation.name)
        return [n for n, granted in relation.columns.items() if granted and n.lower() not in hidden]

    def masks(self, table: TableName) -> dict[str, str]:
        named = _columns_of(table, self._masks)
        return {column: self._sql(self._masks[pattern], table) for column, pattern in named}

    def row_filter(self, table: TableName) -> str | None:
        filters = [self._sql(rule, table) for p, rule in self._rows.items() if matches(p, table)]
        return " AND ".join(filters) or None

    def _sql(self, expression: exp.Expr, table: TableName) -> str:
        """Prints an expression with a schema on each table, so that a caller cannot capture one."""
        qualified = exp.paren(expression)
        for inner in qualified.find_all(exp.Table):
            if not inner.db and isinstance(inner.this, exp.Identifier):
                inner.set("db", exp.to_identifier(table.schema, quoted=True))
        return qualified.sql(self._dialect, comments=False)

    def _bind(self, text: str, values: Mapping[str, object]) -> exp.Expr:
        try:
            expression = exp.paren(parse_expression(text, self._dialect))
        except sqlglot.errors.SqlglotError:
            raise BadInput(
                f"[[policy]]: this is not an SQL expression: {text}", hint="Example: owner = :user"
            ) from None
        for quoted in expression.find_all(exp.Literal):
            if quoted.name in [f":{name}" for name in values]:
                raise BadInput(
                    f"[[policy]]: '{quoted.name}' in quotes is only text", hint="Drop the quotes."
                )
        for placeholder in list(expression.find_all(exp.Placeholder)):
            if placeholder.name not in values:
                raise BadInput(
                    f"[[policy]]: {values['user']} has no attribute :{placeholder.name}",
                    hint=f"Set it under [policy.attributes.{values['user']}].",
                )
            _put_value(placeholder, values[placeholder.name])
        return expression


def _put_value(placeholder: exp.Expr, value: object) -> None:
    members = [exp.convert(item) for item in (value if isinstance(value, list) else [value])]
    test = placeholder.parent
    if isinstance(test, exp.In) and test.this is not placeholder:
        others = [member for member in test.expressions if member is not placeholder]
        test.set("field", None)
        test.set("expressions", others + members or [exp.null()])  # IN (NULL) matches no row.
    elif isinstance(value, list):
        raise BadInput(
            f"[[policy]]: the list :{placeholder.name} stands outside IN",
            hint=f"Write: column IN (:{placeholder.name})",
        )
    else:
        placeholder.replace(exp.paren(members[0]) if members[0].is_number else members[0])


def _columns_of(table: TableName, patterns: Iterable[str]) -> list[tuple[str, str]]:
    """Returns the lower-case name of each of this table's columns that a pattern names."""
    split = ((pattern.rpartition("."), pattern) for pattern in patterns)
    return [(parts[2].lower(), pattern) for parts, pattern in split if matches(parts[0], table)]


def bind_policies(policies: Iterable[PolicyOptions], dialect: str) -> Iterator[tuple[str, Policy]]:
    """Binds each policy for every login that it names, and so finds the mistakes in it."""
    for options in policies:
        logins = dict.fromkeys([*options.users, *options.attributes])
        # A policy that names only roles has no attributes, and is the same for every member.
        for login in logins or options.roles[:1]:
            yield login, Policy(options, login, dialect)


class Policies:
    """All the policies, each bound for a login when that first asks."""

    def __init__(self, options: Sequence[PolicyOptions], dialect: str) -> None:
        self._options = options
        self._dialect = dialect
        self._bound: dict[str, Policy] = dict(bind_policies(options, dialect))

    def of(self, caller: Caller) -> Policy | None:
        login = caller.login
        if (options := Identity((login,), caller.roles).policy(self._options)) is None:
            return None
        if login not in self._bound or self._bound[login].options is not options:
            self._bound[login] = Policy(options, login, self._dialect)
        return self._bound[login]
