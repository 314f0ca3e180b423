"""Distils verified Gold Queries into a small rewriter."""

from functools import partial

from nl2sql_lab.training.back_translation import is_gold_query, restating, verified_gold_query
from nl2sql_lab.training.course import Course, Trained
from nl2sql_lab.training.material import Example


def train_rewriter(course: Course) -> Trained:
    from nl2sql_lab.training.neural.school import School

    materials = course.materials(restating)
    job = partial(verified_gold_query, course.preparer)
    labels = course.labels(materials, job, "back-translating")
    data = course.tally(materials, labels, "no Gold Query led back to the gold result")

    def examples(id: str) -> list[Example]:
        return [Example(materials[id].noisy_prompts, labels[id])] if id in labels else []

    school = School(course, materials, examples, is_gold_query)
    school.fine_tune()
    return Trained(school.export("rewriter"), data, school.measures, school.curves)
