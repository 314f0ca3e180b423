"""How often every gold table is among the first that retrieval picks, stage by stage.

    python -m bench.retrieval SPIDER_FOLDER BEAVER_FOLDER [--half tuning] [--fit]

--fit finds the reranker's weights on the tuning halves, and writes them into the package.
"""

import argparse
import asyncio
import json
import os
import statistics
from collections import defaultdict
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np

from bench.retrieval_sets import load_sets
from nl2sql_catalog.ranking import Stages, best_first
from nl2sql_catalog.reranker import Candidates
from nl2sql_catalog.retrieval import Search
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.database import database_at
from nl2sql_proxy.settings import Settings

FUSED = Stages(graph=False, values=False, reranker=False)
ABLATION = {
    "BM25": replace(FUSED, meaning=False),
    "Dense": replace(FUSED, keywords=False),
    "Rank fusion": replace(FUSED, fusion="ranks"),
    "Score fusion": FUSED,
    "+ graph": replace(FUSED, graph=True),
    "+ values": Stages(reranker=False),
    "+ reranker (the default)": Stages(),
    "The default, embedder down": Stages(meaning=False),
}
SHRINKAGE = 0.001


async def embed(cases):
    """Each case with its catalog, as the product indexes it, and its question's meaning."""
    by_file, ready = defaultdict(list), {}
    for case in cases:
        by_file[case.file].append(case)
    for file, own in by_file.items():
        async with assemble(database_at(str(file)), Settings()) as parts:
            indexer = parts.engine.indexer_for(file.stem)
            catalog = await indexer.current()
            ready |= {
                case: (catalog, await indexer.meaning(catalog, case.question)) for case in own
            }
    return ready


def first_enough(name):
    return 12 if name == "BEAVER" else 8


def score(name, cases, ready, stages):
    """Strict recall, and the F1 of the tables that pass the adaptive threshold."""
    found, f1 = [], []
    for case in cases:
        catalog, meaning = ready[case]
        search = Search(catalog, case.question, meaning, stages)
        ranking = search.rank(catalog.names, search.values())
        ranked = [table.name.lower() for table in ranking.tables[: first_enough(name)]]
        core = {table.name.lower() for table in ranking.tables[: ranking.core]}
        found.append(case.gold <= set(ranked))
        f1.append(2 * len(core & case.gold) / (len(core) + len(case.gold)))
    return 100 * statistics.mean(found), 100 * statistics.mean(f1)


def turns(candidates, gold, weights):
    """At each turn while a gold table is left: the others' signals, and which of them are gold."""
    picks = [place for place, _ in candidates.pick(weights)] if weights else np.flatnonzero(gold)
    for turn in range(min(len(picks), 12 if gold.sum() > 3 else 8)):
        left = np.setdiff1d(np.arange(len(gold)), picks[:turn])
        if gold[left].any():
            signals = np.stack(list(candidates.signals(picks[:turn]).values()), axis=1)
            yield signals[left], gold[left]


def fit(sets, ready):
    """Makes each gold table that is left likely to be picked next, on the reranker's own turns."""
    problems = []
    for cases in sets.values():
        for case in cases:
            catalog, meaning = ready[case]
            search = Search(catalog, case.question, meaning)
            evidence = search.evidence(search.values())
            candidates = Candidates(catalog, evidence, best_first(evidence.fused))
            gold = np.array([catalog.names[t].name.lower() in case.gold for t in candidates.tables])
            problems.append((candidates, gold, 1 / len(cases) / len(sets)))
    names, weights = list(problems[0][0].signals([])), {}
    vector = np.zeros(len(names))
    for _ in range(3):
        steps = []
        for candidates, gold, share in problems:
            own = list(turns(candidates, gold, weights))
            steps += [(*step, share / len(own) ** 0.5) for step in own]
        for _ in range(8):  # Newton's method on the cross-entropy.
            slope, curve = SHRINKAGE * vector, SHRINKAGE * np.eye(len(names))
            for signals, gold, share in steps:
                odds = np.exp((scores := signals @ vector) - scores.max())
                mean = (chances := odds / odds.sum()) @ signals
                slope += share * (mean - signals[gold].mean(axis=0))
                curve += share * ((signals.T * chances) @ signals - np.outer(mean, mean))
            vector -= 0.6 * np.linalg.solve(curve, slope)
        weights = {
            name: round(float(weight), 2) for name, weight in zip(names, vector, strict=True)
        }
    Path(files("nl2sql_catalog") / "reranker.json").write_text(json.dumps(weights, indent=1) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("spider", type=Path)
    parser.add_argument("beaver", type=Path)
    parser.add_argument("--half", choices=["held-out", "tuning"], default="held-out")
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("bench/results/retrieval"))
    arguments = parser.parse_args()
    os.environ["NL2SQL_HOME"] = str(arguments.results / "home")
    tuning = arguments.fit or arguments.half == "tuning"
    sets = {
        name: [case for case in cases if case.is_for_tuning == tuning]
        for name, cases in load_sets(arguments.spider, arguments.beaver, arguments.results).items()
    }
    ready = asyncio.run(embed([case for cases in sets.values() for case in cases]))
    if arguments.fit:
        fit(sets, ready)
    print("| |", " | ".join(f"{name} ({len(cases)})" for name, cases in sets.items()), "|")
    for label, stages in ABLATION.items():
        scores = [score(name, cases, ready, stages) for name, cases in sets.items()]
        print(f"| {label} |", " | ".join(f"{recall:.1f}" for recall, _ in scores), "|")
        if stages == Stages():
            print("| F1 of its core |", " | ".join(f"{f1:.1f}" for _, f1 in scores), "|")


if __name__ == "__main__":
    main()
