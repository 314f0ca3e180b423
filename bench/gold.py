"""Whether right SQL stays right: each gold query goes through the proxy as the model's reply.

python -m bench.gold DATA_FOLDER SAAS_FOLDER [--sets spider defog saas] [--warnings]
"""

import argparse
from collections import Counter
from pathlib import Path

from bench.data import read_lines, saas_server, server_with
from bench.replies import by_database, has_rows_of, repliers
from nl2sql_engine.databases.trial import Trial
from nl2sql_proxy.databases.values import text_rows


def judge(replier, item, dialect, counts, shows_warnings):
    wanted = replier.direct(item["sql"])
    if wanted.error:
        print(f"the database rejects {item['sql']}: {wanted.error}")
        return
    outcome = replier.ask(item["question"], item["sql"])
    counts["queries"] += 1
    if outcome.error or not has_rows_of(wanted, outcome, item["sql"], dialect):
        counts["refused" if outcome.error else "changed"] += 1
        print(f"{outcome.error or 'other rows'}\n  {item['question']}\n  {item['sql']}")
    if outcome.warning:
        counts["warned"] += 1
        counts["warned, and blank"] += Trial(text_rows(wanted.rows)).is_blank
        if shows_warnings:
            print(f"warned: {outcome.warning}\n  {item['question']}\n  {item['sql']}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("saas", type=Path)
    parser.add_argument("--sets", nargs="+", default=["spider", "defog", "saas"])
    parser.add_argument("--warnings", action="store_true")
    arguments = parser.parse_args()
    spider, defog = arguments.data / "spider", arguments.data / "defog"
    results = {}

    def run(label, items, url_of, dialect):
        results[label] = counts = Counter()
        for name, own in by_database(items).items():
            with open_replier(url_of(name), name) as replier:
                for item in own:
                    judge(replier, item, dialect, counts, arguments.warnings)

    with repliers() as open_replier:
        if "spider" in arguments.sets:
            items = read_lines(spider / "dev.jsonl")
            run("Spider dev", items, lambda name: spider / f"databases/{name}.sqlite", "sqlite")
        if "defog" in arguments.sets:
            with server_with("postgresql", (defog / "postgres").glob("*.sql")) as server:
                run("defog", read_lines(defog / "questions_postgres.jsonl"), server.url, "postgres")
        if "saas" in arguments.sets:
            questions = read_lines(arguments.saas / "questions.jsonl")
            items = [item | {"db": "saas"} for item in questions if item["sql"]]
            with saas_server(arguments.saas) as server:
                run("saas", items, server.url, "postgres")
    columns = ["queries", "changed", "refused", "warned", "warned, and blank"]
    print(f"| Set | {' | '.join(columns)} |")
    for label, counts in results.items():
        print(f"| {label} | {' | '.join(str(counts[column]) for column in columns)} |")


if __name__ == "__main__":
    main()
