"""Applies a login's policy to PostgreSQL SQL.

The SQL is edited in place, at the positions that the server's own parser gives. Printing it anew
from another parser's tree would rename columns and change what it means.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.policy import (
    Policy,
    PolicyFacts,
    PolicySubquery,
    Relation,
    not_in_policy,
    policy_misfit,
)
from nl2sql_engine.databases.postgres.allowed import SCHEMA_VIEWS_UNDER_POLICY
from nl2sql_engine.databases.postgres.catalog_reads import read_catalog
from nl2sql_engine.databases.postgres.guard import Name, inspect, is_system_schema
from nl2sql_engine.databases.postgres.policy_catalogs import catalog_subquery, is_definition_catalog
from nl2sql_engine.databases.postgres.policy_subqueries import (
    cannot_apply,
    drop_schema,
    replace_table,
    subquery_sql,
    widen_grouping,
)
from nl2sql_engine.databases.postgres.relations import (
    namesakes_query,
    read_relations,
    relations_query,
)
from nl2sql_engine.databases.postgres.spelling import spell_name
from nl2sql_engine.databases.postgres.syntax import normalise, splice

DEFAULT_SCHEMA = "public"


@dataclass(frozen=True)
class Enforcer:
    """The rewriter that applies one login's policy to its PostgreSQL queries."""

    policy: Policy
    caller: Caller
    search_path: Sequence[str]

    async def narrow(
        self, granted: Mapping[TableName, Access], among: Collection[str] | None
    ) -> dict[TableName, Access]:
        """Returns what the policy leaves of the caller's grants."""
        return self.policy.narrow(granted, await self._facts(among))

    async def subqueries(self, tables: Sequence[TableName]) -> dict[TableName, str]:
        relations = (await self._facts(table.name for table in tables)).relations
        found = (self._subquery(relations[table]) for table in tables if table in relations)
        return {subquery.table: normalise(subquery_sql(subquery)) for subquery in found if subquery}

    async def apply(self, sql: str) -> str:
        """Gives each table its schema, and replaces each protected one with its subquery."""
        uses = inspect(sql, hand_written=True)
        if not uses.tables:
            return sql
        facts = await self._facts(table.name for table in uses.tables)
        found = {reference: self._resolve(reference, facts) for reference in uses.tables}
        lists_tables = any(
            name.schema == "information_schema" and name.name in SCHEMA_VIEWS_UNDER_POLICY
            for name in (relation.name for relation in found.values())
        )
        closed = self.policy.closed(await self._facts(None)) if lists_tables else []
        subqueries = {ref: self._subquery(relation, closed) for ref, relation in found.items()}
        replaced = {ref: subquery for ref, subquery in subqueries.items() if subquery}
        gone = {subquery.table for subquery in replaced.values()}
        encoded = sql.encode()
        edits = [
            (reference.location, reference.location, f"{spell_name(relation.name.schema)}.")
            for reference, relation in found.items()
            if reference not in replaced and not reference.schema
        ]
        edits += [
            drop_schema(encoded, column) for column in uses.long_columns if column[:2] in gone
        ]
        for column in uses.long_columns:  # Without its schema, the name must still mean the same.
            namesakes = {found[ref].name for ref in found if ref.name == column.name}
            if column[:2] in gone and (len(namesakes) > 1 or column.name in uses.aliases):
                raise cannot_apply()
        by_location = {reference.location: subquery for reference, subquery in replaced.items()}
        edits += [edit for query in uses.grouped for edit in widen_grouping(query, by_location)]
        hollow = splice(sql, edits + [replace_table(encoded, ref, None) for ref in replaced])
        _verify(hollow, {relation.name for relation in found.values()} - gone)
        await self._try_alone(subquery for subquery in replaced.values() if subquery.barrier)
        return normalise(
            splice(sql, edits + [replace_table(encoded, *pair) for pair in replaced.items()])
        )

    async def _facts(self, names: Iterable[str] | None) -> PolicyFacts:
        named = self.policy.named_tables
        relations, namesakes = await read_catalog(
            self.caller, relations_query(names, named), namesakes_query(named)
        )
        return PolicyFacts(
            read_relations(relations), {TableName(*row) for row in namesakes}, DEFAULT_SCHEMA
        )

    def _admits(self, relation: Relation, facts: PolicyFacts) -> bool:
        if is_system_schema(relation.name.schema):
            return is_definition_catalog(relation.name)
        return self.policy.opens(relation.name, facts)

    def _resolve(self, reference: Name, facts: PolicyFacts) -> Relation:
        schemas = [reference.schema] if reference.schema else ["pg_catalog", *self.search_path]
        candidates = (facts.relations.get(TableName(schema, reference.name)) for schema in schemas)
        relation = next(filter(None, candidates), None)
        if relation is None:
            raise QueryError(f'relation "{reference}" does not exist', sqlstate="42P01")
        if not self._admits(relation, facts):
            raise not_in_policy(reference.name)
        return relation

    def _subquery(
        self, relation: Relation, closed: Collection[TableName] = ()
    ) -> PolicySubquery | None:
        if is_system_schema(relation.name.schema):
            return catalog_subquery(relation, self.policy, closed)
        return self.policy.subquery(relation)

    async def _try_alone(self, subqueries: Iterable[PolicySubquery]) -> None:
        """Checks subqueries by themselves, where they cannot borrow a caller's column."""
        queries = {
            f"SELECT FROM ({normalise(subquery_sql(s))}) alone WHERE false" for s in subqueries
        }
        try:
            if queries:
                await self.caller.run(*queries)
        except QueryError as error:
            if not error.sqlstate.startswith(("42", "22")):
                raise
            # The server's words could name a hidden column.
            raise policy_misfit(f"a row filter or mask fails with {error.sqlstate}") from error


def _verify(hollow: str, open_tables: Collection[TableName]) -> None:
    """Checks that, with every subquery emptied, the parser finds no protected table left."""
    try:
        left = inspect(hollow, hand_written=True).tables
    except QueryError:
        raise cannot_apply() from None
    if any(table[:2] not in open_tables for table in left):
        raise cannot_apply()
