"""Reads a TOML file as editors save it."""

import tomllib
from pathlib import Path
from typing import Any

from nl2sql_catalog.errors import BadInput


def read_toml(file: Path) -> tuple[str, dict[str, Any]]:
    """Returns the file's text, and its parsed content."""
    try:
        raw = file.read_bytes()
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        return text, tomllib.loads(text)
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}", hint="Check its path.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{file} is not in UTF-8", hint="Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f"{file} is not valid TOML: {error}",
            hint='Under a [section] line, write key = "text", key = 5 or key = true.',
        ) from None
