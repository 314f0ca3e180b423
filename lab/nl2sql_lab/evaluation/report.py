"""Writes a run's summary for people, as lines of text or as one HTML page."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from importlib.resources import files

import jinja2

from nl2sql_lab.evaluation.summary import Summary

OPENING = b"<!doctype html>"


def accuracy_rows(summary: Summary) -> list[list[str]]:
    return [
        [name, f"{part['correct']} of {part['total']}", percent(part["accuracy"]), interval(part)]
        for name, part in {"all": summary, **summary["by_hardness"]}.items()
    ]


def measures(summary: Summary) -> Iterator[tuple[str, str]]:
    sqlas = summary["sqlas"]
    yield (
        "An error instead of rows",
        f"{summary['errors']}, of which {summary['declined']} declined",
    )
    if (half := summary["confident_half"])["total"]:
        yield "Right in the more confident half", f"{half['correct']} of {half['total']}"
    yield "Exact match", percent(summary["exact_match"])
    yield "Valid efficiency score", percent(summary["ves"])
    yield "Table F1", percent(summary["retrieval_f1"])
    if summary["median_seconds"] is not None:
        yield "Every gold table in the prompt", percent(summary["retrieved_all"])
        yield (
            "Tokens, mean",
            f"{summary['prompt_tokens']:.0f} prompt, {summary['reply_tokens']:.0f} reply",
        )
        yield "Seconds, median", f"{summary['median_seconds']:.1f}"
    if sqlas["verdicts"]:
        scores = (f"{name} {sqlas[name]:.2f}" for name in ("correctness", "quality", "safety"))
        yield "SQLAS, with partial credit", ", ".join(scores)
        yield "SQLAS verdicts", ", ".join(f"{n} {count}" for n, count in sqlas["verdicts"].items())
        if sqlas["not_judged"]:
            yield "Left out of quality, for want of a judge", ", ".join(sqlas["not_judged"])
    if change := summary.get("comparison"):
        counts = f"{len(change['fixed'])} fixed, {len(change['broken'])} broken"
        yield (
            "Beside the earlier run",
            f"{counts} of {change['shared']} (p = {change['chance']:.2g})",
        )


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


TEMPLATES = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
TEMPLATES.filters["percent"] = percent


def as_html(summary: Summary) -> str:
    page = TEMPLATES.from_string((files(__package__) / "report.html").read_text("utf-8"))
    return page.render(run=summary, measures=list(measures(summary)), marked=_marked)


def interval(part: Summary) -> str:
    return " to ".join(map(percent, part["interval"] or [None]))


def _marked(sql: str, other: str) -> Iterator[tuple[str, bool]]:
    """Yields the pieces of a query, each with whether the other query lacks it."""
    own, theirs = (re.findall(r"\s*(?:\w+|\S)", text) for text in (sql, other))
    one, two = ([piece.strip().lower() for piece in pieces] for pieces in (own, theirs))
    for change, start, end, _, _ in SequenceMatcher(None, one, two, autojunk=False).get_opcodes():
        if end > start:
            yield "".join(own[start:end]), change != "equal"
