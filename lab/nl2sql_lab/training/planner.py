"""TALENT's path optimisation: by training a small planner, or by keeping paths to show."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.strategies.precedents import as_json
from nl2sql_engine.strategies.tree import plan_request
from nl2sql_lab.desk import Desk
from nl2sql_lab.questions import Question
from nl2sql_lab.training.course import Course, Trained
from nl2sql_lab.training.material import Example, Material, Rollout
from nl2sql_lab.training.paths import as_precedents, collect_paths, is_plan, run_plan
from nl2sql_lab.training.rewards import STAGES, Costs, Outcome
from nl2sql_lab.training.sampling import LEVELS

ROLLOUTS_A_ROUND = 8


@dataclass
class PathOptimisation:
    course: Course
    paths_a_question: int

    def without_training(self) -> Trained:
        data = self._tally()
        precedents = [
            precedent
            for q in self._questions
            for precedent in as_precedents(q, self._materials[q.id], self._paths[q.id], self._costs)
        ]
        if not precedents:
            raise Nl2sqlError(
                "there are no paths to keep: no question had two plans, of which one worked",
                hint="Raise --sample or --plans, or set a stronger [teacher], and use a new --out.",
            )
        file = self.course.folder.write("paths.json", as_json(precedents))
        return Trained(
            file, data | {"with a good and a bad path": len(precedents)}, costs=self._costs
        )

    def by_training(self, rounds_a_stage: int) -> Trained:
        from nl2sql_lab.training.neural.school import School

        data = self._tally()
        school = School(self.course, self._materials, self._examples, is_plan)
        school.fine_tune()
        stages = [stage for stage in range(1, STAGES + 1) for _ in range(rounds_a_stage)]
        school.reinforce([partial(self._round, n, stage) for n, stage in enumerate(stages)])
        return Trained(school.export("planner"), data, school.measures, school.curves, self._costs)

    @cached_property
    def _materials(self) -> dict[str, Material]:
        return self.course.materials(plan_request)

    @cached_property
    def _paths(self) -> dict[str, dict[str, Outcome]]:
        job = partial(collect_paths, self.course.preparer, self.paths_a_question)
        stored = self.course.labels(self._materials, job, "running paths")
        return {id: {plan: Outcome(**o) for plan, o in own.items()} for id, own in stored.items()}

    @cached_property
    def _questions(self) -> list[Question]:
        return [question for question in self.course.training if question.id in self._paths]

    @cached_property
    def _costs(self) -> Costs:
        return Costs.among([path for q in self._questions for path in self._paths[q.id].values()])

    def _tally(self) -> dict[str, int]:
        return self.course.tally(self._materials, self._paths, "the gold SQL fails")

    def _examples(self, id: str) -> list[Example]:
        paths, prompts = self._paths.get(id, {}), self._materials[id].noisy_prompts
        weights = self._costs.likelihood_weights(list(paths.values()))
        return [Example(prompts, plan, weight) for plan, weight in zip(paths, weights, strict=True)]

    def _round(
        self, number: int, stage: int, sample: Callable[[str], Rollout]
    ) -> Sequence[Rollout]:
        """The planner's own plans for questions of the stage's level, with their rewards."""
        level = [q for q in self._questions if self._materials[q.id].hardness == LEVELS[stage - 1]]
        pool, chance = level or self._questions, random.Random(f"{self.course.seed} {number}")
        questions = chance.sample(pool, min(len(pool), ROLLOUTS_A_ROUND))
        rollouts = {
            q.id: sample(chance.choice(self._materials[q.id].noisy_prompts)) for q in questions
        }

        async def run(desk: Desk, question: Question) -> Outcome | None:
            return await run_plan(rollouts[question.id].reply, desk, question)

        outcomes = {id: self._paths[id].get(rollout.reply) for id, rollout in rollouts.items()}
        if new := [q for q in questions if not outcomes[q.id] and is_plan(rollouts[q.id].reply)]:
            ran = self.course.each(new, run, "running its plans")
            outcomes |= {question.id: outcome for question, outcome in zip(new, ran, strict=True)}
        return [
            replace(rollouts[id], reward=self._costs.reward(outcome, stage) if outcome else 0)
            for id, outcome in outcomes.items()
        ]
