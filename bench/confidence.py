"""Fits the embedded model's confidence, or measures how right its unwarned answers are.

    python -m bench.confidence DATA_FOLDER fit|test

The two share no question. Replies are recorded under --results, so a run that was cut off resumes.
"""

import argparse
import math
import random
from pathlib import Path
from statistics import median

import numpy as np

from bench.data import read_lines, server_with
from bench.evaluating import evaluate
from bench.strategies import SAMPLE, sample
from nl2sql_engine.generation import confidence

LEAST_RIGHT = 0.8
"""The share of unwarned answers that is to be right."""
LEAST_UNWARNED = 0.4
"""The share of all questions that is to get an answer without a warning."""
UNCALIBRATED = np.array([0, 1, 0, 0])
STIFFNESS = 1.0


def drawn(items, size):
    return sorted(random.Random(0).sample(items, size), key=lambda item: (item["db"], item["id"]))


def question_sets(data, purpose, defog):
    """Yields each set's name, questions and databases."""
    tested = sample(data / "defog/questions_postgres.jsonl", SAMPLE)
    dev, databases = read_lines(data / "spider/dev.jsonl"), data / "spider/databases"
    names = random.Random(0).sample(sorted({item["db"] for item in dev}), 14)
    # Copies of wta_1 differ, as the released file is too large for most hosts.
    for_test = [name for name in names[3:] if name != "wta_1"][:10]
    if purpose == "test":
        yield "Spider", drawn([item for item in dev if item["db"] in for_test], 100), databases
        yield "defog", tested, defog
        return
    held_back = {text for item in tested for text in (item["question"], item["sql"])}
    others = [
        item
        for item in read_lines(data / "defog/questions_postgres.jsonl")
        if held_back.isdisjoint([item["question"], item["sql"]])
    ]
    unanswerable = read_lines(data / "defog/unanswerable.jsonl")
    for_fit = [item for item in dev if item["db"] not in (*for_test, "wta_1")]
    yield "Spider-fit", drawn(for_fit, 140), databases
    yield "BIRD-fit", drawn(read_lines(data / "bird/dev.jsonl"), 25), data / "bird/databases"
    few = sorted({item["db"] for item in others})[::2]  # Each new schema takes minutes to read.
    unanswerable = [item | {"answerable": False} for item in unanswerable if item["db"] in few]
    yield "defog-fit", drawn([item for item in others if item["db"] in few], 45), defog
    yield "unanswerable-fit", drawn(unanswerable, 6), defog


def signs_of(item):
    """Undoes the calibration in force, to get the signs that went into it."""
    sure = min(max(item["confidence"], 0.001), 0.999)
    signs = np.array(confidence.signs(sure, item["question"], item["sql"]))
    weights = np.array(confidence.WEIGHTS)
    signs[1] = (signs[1] - np.delete(weights * signs, 1).sum()) / weights[1]
    return signs


def fit(items):
    """A logistic regression by Newton's method, held near the uncalibrated confidence."""
    answered = [item for item in items if item["sql"]]
    signs = np.array([signs_of(item) for item in answered])
    right, weights = np.array([bool(item["correct"]) for item in answered]), UNCALIBRATED * 1.0
    for _ in range(20):
        sure = 1 / (1 + np.exp(-signs @ weights))
        slope = signs.T @ (right - sure) - STIFFNESS * (weights - UNCALIBRATED)
        curve = (signs.T * sure * (1 - sure)) @ signs + STIFFNESS * np.eye(len(weights))
        weights += np.linalg.solve(curve, slope)
    has_no_doubt = np.array([all("unsure of" in text for text in i["warnings"]) for i in answered])
    low = threshold(sure[has_no_doubt], right[has_no_doubt], len(items))
    print(f"WEIGHTS = {tuple(weights.round(2).tolist())}\nLOW = {low:.2f}")


def threshold(sure, right, questions):
    """It lies midway between leaving too few answers unwarned, and too many wrong ones."""
    order = np.argsort(-sure)
    shares_right = np.cumsum(right[order]) / np.arange(1, len(order) + 1)
    fewest = math.ceil(LEAST_UNWARNED * questions)
    most = np.flatnonzero(shares_right >= LEAST_RIGHT).max() + 1
    return sure[order[(fewest + most) // 2 - 1]]


def row(name, items):
    def tally(is_warned):
        own = [item for item in items if item["sql"] and bool(item["warnings"]) == is_warned]
        return f"{sum(bool(item['correct']) for item in own)} of {len(own)}"

    declined = sum(not item["sql"] for item in items)
    seconds = median(item["seconds"] or 0 for item in items)
    return (
        f"| {name} | {len(items)} | {tally(False)} | {tally(True)} | {declined} | {seconds:.1f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("purpose", choices=("fit", "test"))
    parser.add_argument("--results", type=Path, default=Path("bench/results/confidence"))
    arguments = parser.parse_args()
    data, everything = arguments.data.absolute(), []
    dumps = sorted((data / "defog/postgres").glob("*.sql"))
    print("| Set | Questions | Right, unwarned | Right, warned | No answer | Median seconds |")
    with server_with("postgresql", dumps) as server:
        for name, *asked in question_sets(data, arguments.purpose, server.url(dumps[0].stem)):
            everything += (items := evaluate(arguments.results.absolute(), name, *asked)["items"])
            print(row(name, items), flush=True)
    print(row("All", everything))
    if arguments.purpose == "fit":
        fit(everything)


if __name__ == "__main__":
    main()
