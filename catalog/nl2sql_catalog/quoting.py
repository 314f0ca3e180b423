"""Names and text as MySQL and SQLite read them, whatever the session's settings."""


def backticked(*parts: str) -> str:
    """SQLite takes an unknown name in double quotes for text, but never one in backticks."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def sqlite_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def mysql_literal(text: str) -> str:
    """Means the same with and without NO_BACKSLASH_ESCAPES."""
    return mysql_hex(text) if "\\" in text or "\0" in text else sqlite_literal(text)


def mysql_hex(text: str) -> str:
    """Survives any client character set, too."""
    return f"_utf8mb4 X'{text.encode(errors='surrogateescape').hex()}'"
