"""What a training came to, as tables and as one HTML page with its curves."""

from collections.abc import Iterator, Sequence
from importlib.resources import files

from nl2sql_lab.evaluation.report import TEMPLATES, interval
from nl2sql_lab.evaluation.summary import Summary

Table = tuple[list[str], list[list[str]]]
_FIGURES = ("stopped_short", "tokens", "calls", "seconds", "cost", "reward")
_TITLES = {"loss": "Training loss for each token, by step", "reward": "Mean reward, by PPO round"}


def tables(run: Summary) -> Iterator[Table]:
    yield ["questions", "count"], [[fate, str(count)] for fate, count in run["data"].items()]
    if measures := run["measures"]:
        yield (
            ["student", "held-out loss", "well-formed replies"],
            [
                [point, str(it["loss"] or "-"), f"{it['well_formed']} of {it['replies']}"]
                for point, it in measures.items()
            ],
        )
    if contest := run["contest"]:
        keys = [key for key in _FIGURES if key in contest["current"]]
        sides = {side: contest[side] for side in ("current", "trained")}
        yield (
            ["held out", "right", "95% interval", *(key.replace("_", " ") for key in keys)],
            [
                [side, f"{it['correct']} of {it['total']}", interval(it)]
                + [f"{it[key]:g}" for key in keys]
                for side, it in sides.items()
            ],
        )


def verdict(run: Summary) -> str:
    if not (contest := run["contest"]):
        return (
            f"Not compared, and not adopted: the embedded runtime cannot load {run['file']}."
            " Serve it, and compare it with `nl2sql eval --compare`."
        )
    fixed, broken = len(contest["fixed"]), len(contest["broken"])
    changes = f"it fixes {fixed} and breaks {broken} (p = {contest['chance']:.2g})"
    if not contest["wins"]:
        return f"Not adopted, as it does not win: {changes}. It is kept as {run['file']}."
    if not run["adopted"]:
        return f"It won: {changes}. It is no longer adopted, and is kept as {run['file']}."
    return f"Adopted as {run['adopted']}, as it wins: {changes}. Restart the proxy to use it."


def as_html(run: Summary) -> str:
    page = TEMPLATES.from_string((files(__package__) / "report.html").read_text("utf-8"))
    titled = run | {"curves": {_TITLES[name]: curve for name, curve in run["curves"].items()}}
    return page.render(run=titled, tables=list(tables(run)), verdict=verdict(run), points=_points)


def _points(curve: Sequence[float]) -> str:
    """Scales a curve into a box of 100 by 100, from zero up to its highest value."""
    curve = curve if len(curve) > 1 else [*curve, *curve]  # A line needs two points.
    last, highest = len(curve) - 1, max(curve) or 1
    return " ".join(
        f"{100 * x / last:.2f},{100 - 100 * y / highest:.2f}" for x, y in enumerate(curve)
    )
