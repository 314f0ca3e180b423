"""The statements other than queries that a guarded login may send."""

from nl2sql_catalog.errors import NotPermitted
from nl2sql_engine.caller import GuardedStatement
from nl2sql_engine.databases.postgres import allowed
from nl2sql_engine.databases.postgres.guard import inspect
from nl2sql_engine.databases.postgres.syntax import Node, insert, parse
from nl2sql_engine.databases.refusals import no_sql_prepare, tells_of_withheld_rows

_HARMLESS = (
    "VariableShowStmt",
    "DiscardStmt",
    "DeallocateStmt",
    "ClosePortalStmt",
    "UnlistenStmt",
    "ListenStmt",
)
_RESETS = ("VAR_RESET", "VAR_RESET_ALL", "VAR_SET_DEFAULT")
_TRANSACTION_MODES = ("TRANSACTION", "SESSION CHARACTERISTICS")


def guard_command(sql: str, *, has_policy: bool) -> GuardedStatement | None:
    """Guards a statement that steers the session. Returns None for a query."""
    statements = parse(sql)
    if len(statements) != 1:
        return None
    ((kind, node),) = statements[0].items()
    if kind in ("PrepareStmt", "ExecuteStmt"):
        raise no_sql_prepare()
    if has_policy and kind in ("ExplainStmt", "ListenStmt"):
        raise tells_of_withheld_rows(kind.removesuffix("Stmt").upper())
    if kind == "FetchStmt":
        return GuardedStatement(sql, is_read=True)
    if kind == "VariableSetStmt":
        if node["kind"] not in _RESETS and node["name"] not in _TRANSACTION_MODES:
            _check_setting(node["name"])
        return GuardedStatement(sql, is_read=False)
    if kind == "SelectStmt" and _only_sets(node):
        uses = inspect(sql, hand_written=True)  # It runs read-write, so no overload may be picked.
        unqualified = (name for name in (*uses.functions, *uses.types) if not name.schema)
        return GuardedStatement(
            insert(sql, [(n.location, "pg_catalog.") for n in unqualified]), False
        )
    is_transaction = kind == "TransactionStmt" and "PREPARE" not in node["kind"]
    return GuardedStatement(sql, is_read=False) if is_transaction or kind in _HARMLESS else None


def _check_setting(name: str) -> None:
    name = name.lower()
    if not (name in allowed.SETTINGS or "." in name or name.startswith("enable_")):
        raise NotPermitted(
            f"{name} cannot be set on a guarded connection",
            hint="An admin can set it for your role with ALTER ROLE ... SET.",
        )


def _only_sets(select: Node) -> bool:
    """`SELECT set_config('name', $1, false)` is how drivers write SET with a parameter."""
    if select.keys() - {"limitOption", "op"} != {"targetList"}:
        return False
    names = []
    for target in select["targetList"]:
        call = target["ResTarget"]["val"].get("FuncCall", {})
        function = ".".join(part["String"]["sval"] for part in call.get("funcname", ()))
        arguments = call.get("args", [{}])
        name = arguments[0].get("A_Const", {}).get("sval", {}).get("sval")
        if (
            function.removeprefix("pg_catalog.") not in ("set_config", "current_setting")
            or call.keys() - {"funcname", "args", "funcformat", "location"}
            or not (name and all(map(_is_value, arguments)))
        ):
            return False
        names += [name] if function.endswith("set_config") else []
    for name in names:
        _check_setting(name)
    return bool(names)


def _is_value(node: Node) -> bool:
    if cast := node.get("TypeCast"):
        name = ".".join(part["String"]["sval"] for part in cast["typeName"]["names"])
        is_plain = name.removeprefix("pg_catalog.") in ("text", "varchar", "bool")
        return is_plain and _is_value(cast["arg"])
    return "A_Const" in node or "ParamRef" in node
