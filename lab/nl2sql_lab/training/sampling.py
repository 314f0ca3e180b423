"""Chooses the questions to train on, and those that are held out."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, zip_longest

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.question import canonical
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.query_shape import QueryShape

LEVELS = ("easy", "medium", "hard", "extra")
FEWEST_QUESTIONS = 10
HELD_OUT_SHARE = 5


def split(
    questions: Sequence[Question], dialect: str, sample: int, held_out: int, seed: int
) -> tuple[list[Question], list[Question]]:
    """Draws the held-out questions at random, and drops their twins from the training set."""
    usable = [question for question in questions if question.golds]
    random.Random(seed).shuffle(usable)
    held = usable[: min(held_out, len(usable) // HELD_OUT_SHARE)]
    shapes = {q.id: [QueryShape(gold, dialect) for gold in q.golds] for q in usable}

    def marks(question: Question) -> set[tuple[str, str]]:
        texts = [canonical(question.text), *(shape.normal_form for shape in shapes[question.id])]
        return {(question.database, text) for text in texts}

    taken = set().union(*map(marks, held))
    rest = [question for question in usable if taken.isdisjoint(marks(question))]
    if len(usable) < FEWEST_QUESTIONS or not rest:
        raise BadInput(
            f"{len(usable)} questions with gold SQL are too few, or too alike, to train on",
            hint=f"Give at least {FEWEST_QUESTIONS} different ones; a few hundred do better.",
        )
    varied = _in_turns(rest, lambda question: question.database)
    return _in_turns(varied, lambda question: shapes[question.id][0].hardness)[:sample], held


def _in_turns(questions: Sequence[Question], kind: Callable[[Question], str]) -> list[Question]:
    """Orders questions so that any first part has as many of each kind as there can be."""
    kinds = defaultdict(list)
    for question in questions:
        kinds[kind(question)].append(question)
    return list(filter(None, chain.from_iterable(zip_longest(*kinds.values()))))
