"""Names and text as MySQL and SQLite read them, whatever the session's settings."""


def backticked(*parts: str) -> str:
    """Quotes a name in backticks, since SQLite takes an unknown one in double quotes for text."""
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)


def sqlite_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def mysql_literal(text: str) -> str:
    """Quotes text so that it means the same with and without NO_BACKSLASH_ESCAPES."""
    return mysql_hex(text) if "\\" in text or "\0" in text else sqlite_literal(text)


def mysql_hex(text: str) -> str:
    """Writes text as a hexadecimal literal, which survives any client character set."""
    return f"_utf8mb4 X'{text.encode(errors='surrogateescape').hex()}'"
