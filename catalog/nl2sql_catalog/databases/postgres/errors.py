"""Tells PostgreSQL's errors about a stored value from those about the SQL or the session."""

_OF_NO_VALUE = (
    *("08", "0A", "21", "25", "26", "34", "3B", "40", "53", "54", "55", "57"),
    *("22012", "42501", "42702", "42703", "42712", "42803", "42804", "42883"),
    *("42P02", "42P03", "42P05", "42P10", "42P18"),
)


def may_quote_value(sqlstate: str, *, has_position: bool, has_context: bool) -> bool:
    """An error of the parser has a position. One with a context may be a function's own words."""
    is_timeout = sqlstate in ("57014", "55P03")
    return not (has_position or is_timeout) and (
        has_context or not sqlstate.startswith(_OF_NO_VALUE)
    )
