"""The system catalogs as a login with a policy sees them."""

from collections.abc import Collection

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.schema import TableName
from nl2sql_engine.databases.policy import Policy, PolicySubquery, Relation
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.spelling import name_array
from nl2sql_engine.options import bare_name

_SIZES = {"reltuples": "(-1)::real", "relpages": "0", "relallvisible": "0", "relallfrozen": "0"}
_LOWER = "pg_catalog.lower"


def is_definition_catalog(table: TableName) -> bool:
    if table.schema == "information_schema":
        return not (table.name.startswith("_pg_") or table.name.endswith("_options"))
    return table.schema == "pg_catalog" and table.name in allowed.DEFINITION_CATALOGS


def catalog_subquery(
    relation: Relation, policy: Policy, closed: Collection[TableName]
) -> PolicySubquery | None:
    """Returns a system catalog without sizes, and without what the login may not read."""
    tables = policy.options.tables
    listed = name_array(map(bare_name, tables or ()))
    hidden = ", ".join(literal(".".join(c.lower().split(".")[-2:])) for c in policy.options.hide)
    is_listed = f"table_schema IN ('pg_catalog', 'information_schema') OR {_LOWER}(table_name)"
    conditions = []
    match relation.name.name:
        case "pg_class" if tables is not None:
            conditions.append(
                "oid < 16384 OR relkind NOT IN ('r', 'p', 'v', 'm', 'f') "
                f"OR {_LOWER}(relname) = ANY({listed})"
            )
        case "pg_attribute" if hidden:
            owner = "(SELECT c.relname FROM pg_catalog.pg_class c WHERE c.oid = attrelid)"
            conditions.append(f"{_LOWER}({owner} || '.' || attname) NOT IN ({hidden})")
        case "tables" | "columns" if tables is not None:
            conditions.append(f"{is_listed} = ANY({listed})")
    if relation.name.name in allowed.SCHEMA_VIEWS_UNDER_POLICY and closed:
        names = ", ".join(literal(str(table)) for table in closed)
        conditions.append(f"table_schema || '.' || table_name NOT IN ({names})")
    if relation.name.name == "columns" and hidden:
        conditions.append(f"{_LOWER}(table_name || '.' || column_name) NOT IN ({hidden})")
    masks = _SIZES if relation.name.name == "pg_class" else {}
    if not (masks or conditions):
        return None
    row_filter = " AND ".join(f"({condition})" for condition in conditions) or None
    return PolicySubquery(relation.name, list(relation.columns), masks, row_filter, barrier=False)
