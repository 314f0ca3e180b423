"""The writes and side effects that the guard must refuse."""

from pathlib import Path


def _cases(text):
    return [line for line in text.splitlines() if line and not line.startswith("--")]


_TEXT = (Path(__file__).parents[1] / "safety" / "corpus.sql").read_text()
FOR_EVERYONE = _cases(_TEXT.partition("-- Only for generated SQL")[0])
FOR_GENERATED_SQL = _cases(_TEXT)
