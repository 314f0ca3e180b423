"""What decoding held to the schema's names makes of the questions whose first SQL does not run.

    python -m bench.constrained SPIDER_FOLDER

It shares its recorded replies with bench.strategies, and needs a model that takes a grammar.
"""

import argparse
import asyncio
import json
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from bench.data import write_lines
from bench.evaluating import evaluate
from bench.strategies import LARGE_SAMPLE, sample
from nl2sql_engine.generation import prompt_builder
from nl2sql_lab.evaluation.questions import read_questions
from nl2sql_proxy.cli.eval_run import EvalRun
from nl2sql_proxy.config.settings import load_settings
from nl2sql_proxy.databases.base import database_at

WORDS = """SELECT DISTINCT FROM JOIN LEFT INNER ON WHERE AND OR NOT IN IS NULL LIKE BETWEEN EXISTS
GROUP ORDER BY HAVING ASC DESC LIMIT UNION INTERSECT EXCEPT ALL CASE WHEN THEN ELSE END CAST
COUNT SUM AVG MIN MAX ROUND LOWER UPPER LENGTH count sum avg min max strftime"""
GRAMMAR = r"""root ::= "SELECT" (gap token)+ gap? ";"
gap ::= [ (),=<>!*/+-]{{1,6}}
token ::= word | table | ((table | alias) ".")? column | alias | naming | value
naming ::= "AS " [A-Za-z_]{{1,30}} [0-9]?
alias ::= [a-zT] [a-z0-9]?
value ::= [0-9.]+ | "'" [^'\n]* "'"
word ::= {words}
table ::= {tables}
column ::= {columns}
"""


def choice(names):
    return " | ".join(map(json.dumps, sorted(set(names))))


class Constrained(EvalRun):
    async def _answer(self, question, engine, caller):
        tables = (await engine.search(question.text, caller)).tables
        spell = engine.dialect.name
        grammar = GRAMMAR.format(
            words=choice(WORDS.split()),
            tables=choice(spell(table.name.name) for table in tables),
            columns=choice(spell(column.name) for table in tables for column in table.columns),
        )
        with patch.object(prompt_builder, "ONE_STATEMENT", grammar):
            return await super()._answer(question, engine, caller)


async def constrained(questions, databases):
    settings = load_settings(None)
    settings = replace(settings, answer=replace(settings.answer, strategy="direct", attempts=1))
    work = {}
    for question in questions:
        file = databases / f"{question.database}.sqlite"
        work.setdefault(database_at(str(file)), []).append(question)
    return await Constrained(settings, None, judged=False, fresh=False).run(work)


def row(name, items):
    right = sum(bool(item["correct"]) for item in items)
    failed = sum(bool(item["error"]) for item in items)
    return f"| {name} | {right} | {len(items) - right - failed} | {failed} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("--results", type=Path, default=Path("bench/results/strategies"))
    arguments = parser.parse_args()
    results, databases = arguments.results.absolute(), arguments.spider.absolute() / "databases"
    dev = sample(arguments.spider / "dev.jsonl", LARGE_SAMPLE)
    first = evaluate(results, "first", dev, databases, answer_strategy="direct", answer_attempts=1)
    failed = {item["id"] for item in first["items"] if item["error"]}
    asked = [item for item in dev if str(item["id"]) in failed]
    voted = evaluate(results, "voted", asked, databases)["items"]
    questions = read_questions(write_lines(results / "constrained.questions.jsonl", asked))
    with patch.dict("os.environ", NL2SQL_HOME=str(results / "home")):
        held = map(vars, asyncio.run(constrained(questions, databases)))
    print(f"| Of {len(asked)} | Right | Wrong, but runs | Error |")
    print(row("auto", voted), row("Constrained", list(held)), sep="\n")


if __name__ == "__main__":
    main()
