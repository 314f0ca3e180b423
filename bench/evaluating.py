"""Runs `nl2sql eval` for the benchmarks that need a model, and makes a table's row of it."""

import json
import subprocess

from bench.data import write_lines
from tests.support.servers import NL2SQL, environment, model_settings

HEADER = " Right | 95% interval | Errors | Right in the confident half | Tokens | Median seconds |"


def evaluate(results, name, questions, databases, *options, **settings):
    """The run's JSON, which is also kept under `results` with its HTML report."""
    file = write_lines(results / f"{name}.questions.jsonl", questions)
    command = [*NL2SQL, "eval", file, "--databases", databases, "--format=json", *options]
    command += ["--report", results / f"{name}.html"]
    output = subprocess.check_output(
        command, env=environment(results / "home", model_settings() | settings)
    )
    (results / f"{name}.json").write_bytes(output)
    return json.loads(output)


def table_row(name, run):
    low, high = run["interval"]
    tokens = f"{run['prompt_tokens']:.0f} + {run['reply_tokens']:.0f}"
    cells = [
        f"{run['correct']} of {run['total']}",
        f"{low:.0%} to {high:.0%}",
        run["errors"],
        "{correct} of {total}".format(**run["confident_half"]),
        tokens,
    ]
    return " | ".join(map(str, ["", name, *cells, f"{run['median_seconds']:.1f}", ""])).strip()
