"""What the proxy makes of nine systems' published SQL for Spider dev, sent as the model's reply.

python -m bench.repair SPIDER_FOLDER
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from bench.data import read_lines
from bench.replies import by_database, has_rows_of, repliers

COLUMNS = [
    "right",
    "broken",
    "right, and warned",
    "wrong",
    "wrong, and warned",
    "failing to right",
    "failing to wrong",
]


def verdicts(replier, item):
    """The columns that this prediction counts in."""
    wanted, before = replier.direct(item["gold"]), replier.direct(item["sql"])
    after = replier.ask(item["question"], item["sql"])
    was_right, is_right = (has_rows_of(wanted, o, item["gold"], "sqlite") for o in (before, after))
    if before.error:
        return [] if after.error else [f"failing to {'right' if is_right else 'wrong'}"]
    kind = "right" if was_right else "wrong"
    found = [kind, f"{kind}, and warned"] if after.warning else [kind]
    if was_right and not is_right:
        print(f"broken on {item['db']}: {after.error or 'other rows'}\n  {item['sql']}", flush=True)
        found.append("broken")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    spider = parser.parse_args().spider
    dev = {item["id"]: item for item in read_lines(spider / "dev.jsonl")}
    items = [
        dev[given["id"]]
        | {"system": file.stem, "gold": dev[given["id"]]["sql"], "sql": given["sql"]}
        for file in sorted((spider / "predictions").glob("*.jsonl"))
        for given in read_lines(file)
    ]
    counts, known = defaultdict(Counter), {}
    with repliers() as open_replier:
        for name, own in by_database(items).items():
            with open_replier(spider / "databases" / f"{name}.sqlite", name) as replier:
                for item in own:
                    key = item["id"], " ".join(item["sql"].rstrip("; ").split())
                    if key not in known:
                        known[key] = verdicts(replier, item)
                    counts[item["system"]].update(known[key])
    counts["all"] = sum(counts.values(), Counter())
    print(f"| System | {' | '.join(COLUMNS)} |")
    for system, own in counts.items():
        print(f"| {system} | {' | '.join(str(own[column]) for column in COLUMNS)} |")


if __name__ == "__main__":
    main()
