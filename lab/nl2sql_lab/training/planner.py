"""TALENT's path optimisation: by training a small planner, or by keeping paths to show."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.generation.plan_examples import as_json
from nl2sql_engine.generation.strategies.tree import plan_request
from nl2sql_lab.evaluation.context import EvalContext
from nl2sql_lab.evaluation.questions import Question
from nl2sql_lab.training.paths import as_plan_examples, collect_paths, is_plan, run_plan
from nl2sql_lab.training.rewards import STAGES, Costs, Outcome
from nl2sql_lab.training.sampling import LEVELS
from nl2sql_lab.training.training_prompts import Example, Rollout, TrainingPrompts
from nl2sql_lab.training.training_run import Trained, TrainingRun

ROLLOUTS_A_ROUND = 8


@dataclass
class PathOptimisation:
    """The search for better plans, which ends in a trained planner or in plans to show."""

    training_run: TrainingRun
    paths_a_question: int

    def without_training(self) -> Trained:
        data = self._tally()
        plan_examples = [
            plan_example
            for q in self._questions
            for plan_example in as_plan_examples(
                q, self._prompts_by_id[q.id], self._paths[q.id], self._costs
            )
        ]
        if not plan_examples:
            raise Nl2sqlError(
                "there are no paths to keep: no question had two plans, of which one worked",
                hint="Raise --sample or --plans, or set a stronger [teacher], and use a new --out.",
            )
        file = self.training_run.folder.write("paths.json", as_json(plan_examples))
        return Trained(
            file, data | {"with a good and a bad path": len(plan_examples)}, costs=self._costs
        )

    def by_training(self, rounds_a_stage: int) -> Trained:
        from nl2sql_lab.training.neural.trainer import Trainer

        data = self._tally()
        trainer = Trainer(self.training_run, self._prompts_by_id, self._examples, is_plan)
        trainer.fine_tune()
        stages = [stage for stage in range(1, STAGES + 1) for _ in range(rounds_a_stage)]
        trainer.reinforce([partial(self._round, n, stage) for n, stage in enumerate(stages)])
        return Trained(
            trainer.export("planner"), data, trainer.measures, trainer.curves, self._costs
        )

    @cached_property
    def _prompts_by_id(self) -> dict[str, TrainingPrompts]:
        return self.training_run.prompts_by_id(plan_request)

    @cached_property
    def _paths(self) -> dict[str, dict[str, Outcome]]:
        job = partial(collect_paths, self.training_run.prompt_maker, self.paths_a_question)
        stored = self.training_run.labels(self._prompts_by_id, job, "running paths")
        return {id: {plan: Outcome(**o) for plan, o in own.items()} for id, own in stored.items()}

    @cached_property
    def _questions(self) -> list[Question]:
        return [question for question in self.training_run.training if question.id in self._paths]

    @cached_property
    def _costs(self) -> Costs:
        return Costs.among([path for q in self._questions for path in self._paths[q.id].values()])

    def _tally(self) -> dict[str, int]:
        return self.training_run.tally(self._prompts_by_id, self._paths, "the gold SQL fails")

    def _examples(self, id: str) -> list[Example]:
        paths, prompts = self._paths.get(id, {}), self._prompts_by_id[id].noisy_prompts
        weights = self._costs.likelihood_weights(list(paths.values()))
        return [Example(prompts, plan, weight) for plan, weight in zip(paths, weights, strict=True)]

    def _round(
        self, number: int, stage: int, sample: Callable[[str], Rollout]
    ) -> Sequence[Rollout]:
        """Has the planner plan questions of the stage's level, and rewards its plans."""
        level = [
            q for q in self._questions if self._prompts_by_id[q.id].hardness == LEVELS[stage - 1]
        ]
        pool, chance = level or self._questions, random.Random(f"{self.training_run.seed} {number}")
        questions = chance.sample(pool, min(len(pool), ROLLOUTS_A_ROUND))
        rollouts = {
            q.id: sample(chance.choice(self._prompts_by_id[q.id].noisy_prompts)) for q in questions
        }

        async def run(eval_context: EvalContext, question: Question) -> Outcome | None:
            return await run_plan(rollouts[question.id].reply, eval_context, question)

        outcomes = {id: self._paths[id].get(rollout.reply) for id, rollout in rollouts.items()}
        if new := [q for q in questions if not outcomes[q.id] and is_plan(rollouts[q.id].reply)]:
            ran = self.training_run.each(new, run, "running its plans")
            outcomes |= {question.id: outcome for question, outcome in zip(new, ran, strict=True)}
        return [
            replace(rollouts[id], reward=self._costs.reward(outcome, stage) if outcome else 0)
            for id, outcome in outcomes.items()
        ]
