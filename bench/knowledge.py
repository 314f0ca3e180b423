"""defog's questions without knowledge, and with its descriptions and its other questions' answers.

    python -m bench.knowledge DEFOG_FOLDER

Replies are recorded under --results, so a run that was cut off resumes. NL2SQL_MODEL_* variables
choose the model; without them, the embedded one.
"""

import argparse
import json
import subprocess
from dataclasses import astuple
from pathlib import Path

from bench.data import read_lines, server_with
from bench.evaluating import HEADER, evaluate, table_row
from bench.strategies import SAMPLE, sample
from nl2sql_proxy.knowledge.entries import ColumnEntry, ExampleEntry
from nl2sql_proxy.knowledge.file import HEADER as FILE_HEADER
from nl2sql_proxy.knowledge.file import as_toml
from tests.support.servers import NL2SQL, environment


def entries(metadata, examples):
    for table, columns in metadata["table_metadata"].items():
        for column in (column for column in columns if column["column_description"]):
            name = f"{table}.{column['column_name']}"
            yield ColumnEntry(name=name, description=column["column_description"])
    for item in {item["question"]: item for item in examples}.values():
        yield ExampleEntry(question=item["question"], sql=item["sql"])


def teach(url, written, results):
    """Leaves out what `knowledge check` refuses, such as a column that the dump lacks."""
    file, env = results / "knowledge.toml", environment(results / "home", {})
    file.write_text(FILE_HEADER + as_toml(written))
    command = [*NL2SQL, "knowledge", "check", url, file]
    refused = subprocess.run(command, env=env, capture_output=True, text=True).stderr
    kept = [entry for entry in written if f' "{astuple(entry)[0].strip()}": ' not in refused]
    file.write_text(FILE_HEADER + as_toml(kept))
    subprocess.run([*NL2SQL, "knowledge", "import", url, file], env=env, check=True)
    return len(written) - len(kept)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("defog", type=Path)
    parser.add_argument("--results", type=Path, default=Path("bench/results/knowledge"))
    arguments = parser.parse_args()
    defog, results = arguments.defog, arguments.results.absolute()
    asked = sample(defog / "questions_postgres.jsonl", SAMPLE)
    # Neither a sampled question nor its gold SQL is ever an example.
    held_back = {text for item in asked for text in (item["question"], item["sql"])}
    others = [
        item
        for item in read_lines(defog / "questions_postgres.jsonl")
        if held_back.isdisjoint([item["question"], item["sql"]])
    ]
    dumps, left_out = sorted((defog / "postgres").glob("*.sql")), 0
    with server_with("postgresql", dumps) as server:
        where = server.url(dumps[0].stem)
        without = evaluate(results, "without", asked, where, source_name="untaught")
        for name in (dump.stem for dump in dumps):
            metadata = json.loads((defog / "metadata" / f"{name}.json").read_text())
            written = list(entries(metadata, [item for item in others if item["db"] == name]))
            left_out += teach(server.url(name), written, results)
        taught = evaluate(results, "with", asked, where, "--compare", results / "without.json")
    print(
        f"| Knowledge |{HEADER}", table_row("Without", without), table_row("With", taught), sep="\n"
    )
    fixed, broken = (len(taught["comparison"][change]) for change in ("fixed", "broken"))
    print(f"{fixed} fixed, {broken} broken; {left_out} entries did not fit their database")


if __name__ == "__main__":
    main()
