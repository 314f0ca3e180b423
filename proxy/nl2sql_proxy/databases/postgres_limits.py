"""The statement that puts time limits on a read-only run."""

from functools import cache

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_engine.options import LimitOptions

_TIMEOUTS = ("statement_timeout", "lock_timeout")


@cache
def impose_limits(limits: LimitOptions) -> str:
    """Tightens the session's timeouts and never loosens them.

    Its row starts with their old values and `idle_session_timeout`.
    """
    old = [f"pg_catalog.current_setting('{name}', true)" for name in _TIMEOUTS]
    new = []
    for name, current in zip(_TIMEOUTS, old, strict=True):
        ours = f"'{max(1, min(round(getattr(limits, name) * 1000), 2**31 - 1))}ms'"
        theirs = f"{current}::interval OPERATOR(pg_catalog.<)"
        tighter = f"CASE WHEN {theirs} {ours} AND NOT {theirs} '1ms' THEN {current} ELSE {ours} END"
        new.append(f"pg_catalog.set_config('{name}', {tighter}, true)")
    idle = "pg_catalog.current_setting('idle_session_timeout', true)"
    return f"SELECT {', '.join([*old, idle, *new])}"


def restore_limits(statement_timeout: str, lock_timeout: str) -> str:
    pairs = zip(_TIMEOUTS, (statement_timeout, lock_timeout), strict=True)
    return "SELECT " + ", ".join(
        f"pg_catalog.set_config('{name}', {literal(value)}, true)" for name, value in pairs
    )
