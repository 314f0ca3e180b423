"""Distils verified Gold Queries into a small rewriter."""

from functools import partial

from nl2sql_lab.training.back_translation import is_gold_query, restating, verified_gold_query
from nl2sql_lab.training.training_prompts import Example
from nl2sql_lab.training.training_run import Trained, TrainingRun


def train_rewriter(training_run: TrainingRun) -> Trained:
    from nl2sql_lab.training.neural.trainer import Trainer

    prompts_by_id = training_run.prompts_by_id(restating)
    job = partial(verified_gold_query, training_run.prompt_maker)
    labels = training_run.labels(prompts_by_id, job, "back-translating")
    data = training_run.tally(prompts_by_id, labels, "no Gold Query led back to the gold result")

    def examples(id: str) -> list[Example]:
        return [Example(prompts_by_id[id].noisy_prompts, labels[id])] if id in labels else []

    trainer = Trainer(training_run, prompts_by_id, examples, is_gold_query)
    trainer.fine_tune()
    return Trained(trainer.export("rewriter"), data, trainer.measures, trainer.curves)
