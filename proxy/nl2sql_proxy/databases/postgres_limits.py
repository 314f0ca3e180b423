"""The statement that puts time limits on a read-only run."""

from collections.abc import Iterator
from functools import cache

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_engine.options import LimitOptions

_TIMEOUTS = ("statement_timeout", "lock_timeout")


@cache
def impose_limits(limits: LimitOptions) -> str:
    """Tightens the session's timeouts and never loosens them.

    Its row starts with their old values and `idle_session_timeout`.
    """
    old = map(_current, [*_TIMEOUTS, "idle_session_timeout"])
    return f"SELECT {', '.join([*old, *_tightenings(limits)])}"


@cache
def impose_limits_silently(limits: LimitOptions) -> str:
    """Does the same, and gives no row."""
    return "SELECT WHERE " + " OR ".join(f"{each} IS NULL" for each in _tightenings(limits))


def _current(name: str) -> str:
    return f"pg_catalog.current_setting('{name}', true)"


def _tightenings(limits: LimitOptions) -> Iterator[str]:
    for name in _TIMEOUTS:
        ours = f"'{max(1, min(round(getattr(limits, name) * 1000), 2**31 - 1))}ms'"
        current = _current(name)
        theirs = f"{current}::interval OPERATOR(pg_catalog.<)"
        tighter = f"CASE WHEN {theirs} {ours} AND NOT {theirs} '1ms' THEN {current} ELSE {ours} END"
        yield f"pg_catalog.set_config('{name}', {tighter}, true)"


def restore_limits(statement_timeout: str, lock_timeout: str) -> str:
    pairs = zip(_TIMEOUTS, (statement_timeout, lock_timeout), strict=True)
    return "SELECT " + ", ".join(
        f"pg_catalog.set_config('{name}', {literal(value)}, true)" for name, value in pairs
    )
