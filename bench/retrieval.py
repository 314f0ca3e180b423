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
from importlib.resources import files
from itertools import combinations
from pathlib import Path

import numpy as np

from bench.retrieval_sets import load_sets
from nl2sql_catalog.retrieval.ranking import best_first
from nl2sql_catalog.retrieval.reranker import Candidates
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.schema import Access
from nl2sql_engine.databases.sqlite.dialect import SqliteDialect
from nl2sql_proxy.assembly import assemble
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at

RANK_OFFSET = 60
NEIGHBOUR_LIFT = 0.15
BRIDGED_LEADERS = 4
SHRINKAGE = 0.001


async def embed(cases):
    """Each case with its catalog, as the product indexes it, and its question's meaning."""
    by_file, ready = defaultdict(list), {}
    for case in cases:
        by_file[case.file].append(case)
    for file, own in by_file.items():
        async with assemble(database_at(str(file)), Settings()) as engine:
            indexer = engine.indexer_for(file.stem)
            catalog = await indexer.current()
            ready |= {
                case: (catalog, await indexer.semantic.scores(catalog, case.question))
                for case in own
            }
    return ready


def first_enough(name):
    return 12 if name == "BEAVER" else 8


def reciprocal_ranks(scores):
    ranks = np.argsort(np.argsort(-scores, kind="stable")) + 1
    return np.where(scores != 0, 1 / (RANK_OFFSET + ranks), 0)


def follow_keys(catalog, scores):
    """Lifts the tables that a join needs. It is the rule that the reranker has to beat."""
    ranked, graph = best_first(scores), catalog.neighbours
    lifted = {table: float(scores[table]) for table in ranked}
    for neighbour in graph[ranked[0]]:
        lifted[neighbour] += NEIGHBOUR_LIFT * float(scores[ranked[0]] - scores[neighbour])
    for one, other in combinations(ranked[:BRIDGED_LEADERS], 2):
        bridges = sorted(graph[one] & graph[other])
        if bridges and other not in graph[one]:
            bridge = max(bridges, key=lambda table: scores[table])
            lifted[bridge] = max(lifted[bridge], 0.99 * float(scores[other]))
    return sorted(lifted, key=lambda table: -lifted[table])


def rankings(catalog, question, semantic_scores):
    """The names of the tables as each stage would order them, and those of the default's core."""
    search, by_keywords = (
        Search(catalog, question, semantic_scores),
        Search(catalog, question, None),
    )
    plain, values = search.evidence(()), search.values()
    by_rank = reciprocal_ranks(plain.by_keyword) + reciprocal_ranks(plain.by_meaning)
    numbers = {
        "BM25": best_first(plain.by_keyword),
        "Dense": best_first(plain.by_meaning),
        "Rank fusion": best_first(by_rank),
        "Score fusion": best_first(plain.fused),
        "+ graph": follow_keys(catalog, plain.fused),
        "+ values": follow_keys(catalog, search.evidence(values).fused),
    }
    orders = {label: [catalog.names[n] for n in order] for label, order in numbers.items()}
    access = dict.fromkeys(catalog.names, Access())
    retriever = Retriever(catalog, access, SqliteDialect(""), is_detailed=True)
    default = retriever.rank(search)
    orders["+ reranker (the default)"] = default.tables
    orders["The default, embedder down"] = retriever.rank(by_keywords).tables
    return orders, default.tables[: default.core]


def score(name, cases, ready):
    """The strict recall of each stage, and the F1 of the core, as percentages."""
    marks = defaultdict(list)
    for case in cases:
        catalog, semantic_scores = ready[case]
        orders, core = rankings(catalog, case.question, semantic_scores)
        for label, tables in orders.items():
            marks[label].append(case.gold <= {t.name.lower() for t in tables[: first_enough(name)]})
        core = {table.name.lower() for table in core}
        marks["F1 of the core"].append(2 * len(core & case.gold) / (len(core) + len(case.gold)))
    return {label: 100 * statistics.mean(own) for label, own in marks.items()}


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
            catalog, semantic_scores = ready[case]
            search = Search(catalog, case.question, semantic_scores)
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
    Path(files("nl2sql_catalog.retrieval") / "reranker.json").write_text(
        json.dumps(weights, indent=1) + "\n"
    )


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
    scores = [score(name, cases, ready) for name, cases in sets.items()]
    for label in scores[0]:
        print(f"| {label} |", " | ".join(f"{own[label]:.1f}" for own in scores), "|")


if __name__ == "__main__":
    main()
