"""A strong model's answers through the proxy, on the example company and on defog.

python -m bench.hosted DATA_FOLDER SAAS_FOLDER [--sets saas defog] [--needs schema data]
python -m bench.hosted DATA_FOLDER SAAS_FOLDER --sets saas --needs all [--taught log files]

NL2SQL_MODEL_URL, _NAME and _API_KEY choose the model. The questions are asked at the same time.
"""

import argparse
import os
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psycopg

from bench.data import read_lines, saas_server, server_with, teach_saas
from nl2sql_lab.result_match import same_result
from tests.support.servers import run_proxy
from tests.support.sites import rows

DEFOG_DATABASES = ["broker", "car_dealership", "derm_treatment", "ewallet"]
DEFOG_SAMPLE = 40
AT_ONCE = 20
VERDICTS = ["right", "wrong, with a warning", "wrong", "declined"]


@contextmanager
def proxy_for(url, prepare=lambda home: None):
    model = {
        name: os.environ.get(f"NL2SQL_{name.upper()}")
        for name in ("model_url", "model_name", "model_api_key")
    }
    settings = {name: value for name, value in model.items() if value}
    with tempfile.TemporaryDirectory() as home:
        prepare(home)
        with run_proxy(url, Path(home), answer_timeout=7200, **settings) as proxy:
            yield proxy


def verdict(proxy, item):
    """A question without gold SQL is answered rightly by declining it."""
    question, notices = f"{item['question']} {item.get('instructions') or ''}".strip(), []
    with proxy.connect(item["db"], prepare_threshold=None) as connection:
        connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        try:
            found = rows(connection, "SELECT * FROM nl2sql_ask(%s)", [question])
        except psycopg.Error as error:
            outcome, notices = "declined" if item["sql"] else "right", [str(error)]
        else:
            golds = filter(None, [item["sql"], *item.get("sql_alternatives", ())])
            is_right = any(
                same_result(rows(connection, sql), found, ordered=False) for sql in golds
            )
            is_warned = any(notice.startswith("Warning") for notice in notices)
            outcome = "right" if is_right else "wrong, with a warning" if is_warned else "wrong"
    if outcome != "right":
        print(f"{item['id']}, {outcome}: {question}\n  {notices}\n  {item['sql']}", flush=True)
    return outcome


def report(label, proxy, items):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        counts = Counter(pool.map(partial(verdict, proxy), items))
    print(
        f"| {label} | {len(items)} | {' | '.join(str(counts[v]) for v in VERDICTS)} |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("saas", type=Path)
    parser.add_argument("--sets", nargs="+", default=["saas", "defog"])
    parser.add_argument("--needs", nargs="+", default=["schema", "data"])
    parser.add_argument("--taught", nargs="+", choices=["log", "files"], default=[])
    arguments = parser.parse_args()
    print(f"| Set | questions | {' | '.join(VERDICTS)} |")
    if "saas" in arguments.sets:
        questions = read_lines(arguments.saas / "questions.jsonl")
        items = [q | {"db": "saas"} for q in questions if {*arguments.needs} & {"all", *q["needs"]}]
        with saas_server(arguments.saas) as server:
            url = server.url("saas")
            teach = partial(teach_saas, url, arguments.saas, sources=arguments.taught)
            with proxy_for(url, teach) as proxy:
                report("saas", proxy, [item for item in items if item["sql"]])
                if unanswerable := [item for item in items if not item["sql"]]:
                    report("saas, unanswerable", proxy, unanswerable)
    if "defog" in arguments.sets:
        defog = arguments.data / "defog"
        items = [
            q for q in read_lines(defog / "questions_postgres.jsonl") if q["db"] in DEFOG_DATABASES
        ]
        dumps = [defog / "postgres" / f"{name}.sql" for name in DEFOG_DATABASES]
        with server_with("postgresql", dumps) as server, proxy_for(server.url("broker")) as proxy:
            report("defog", proxy, random.Random(0).sample(items, DEFOG_SAMPLE))


if __name__ == "__main__":
    main()
