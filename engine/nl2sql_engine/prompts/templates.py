"""Reads the prompt files of this folder, and fills in their fields."""

import re
from functools import cache
from importlib.resources import files
from string import Template


def fill(name: str, /, **fields: str) -> str:
    """Returns the text of the file `name`.txt, with each `$field` replaced."""
    return _template(name).substitute(fields)


def without_date(prompt: str) -> str:
    """Removes today's date, so that a recorded reply can be reused on another day."""
    return re.sub(r"(?m)^(Today is )\d{4}-\d\d-\d\d", r"\1", prompt)


@cache
def _template(name: str) -> Template:
    return Template((files(__package__) / f"{name}.txt").read_text().strip())
