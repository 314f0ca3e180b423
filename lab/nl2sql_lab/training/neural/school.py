"""Takes a student through supervised training and PPO, measures it, and exports it."""

import random
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import mean

import torch
from accelerate import Accelerator
from torch import Tensor

from nl2sql_catalog.background import progress_bar
from nl2sql_engine.model.convert import convert
from nl2sql_lab.training.course import Course
from nl2sql_lab.training.material import Example, Material, Rollout
from nl2sql_lab.training.neural import losses
from nl2sql_lab.training.neural.optimiser import Optimiser
from nl2sql_lab.training.neural.student import Student

Round = Callable[[Callable[[str], Rollout]], Sequence[Rollout]]

QUESTIONS_A_STEP = 4
LEARNING_RATE, PPO_LEARNING_RATE = 5e-4, 3e-5
WARM_UP_STEPS = 3
PPO_EPOCHS = 2
MOST_REPLIES_JUDGED = 30


class School:
    def __init__(
        self,
        course: Course,
        materials: Mapping[str, Material],
        examples_of: Callable[[str], Sequence[Example]],
        is_well_formed: Callable[[str], bool],
    ) -> None:
        self.measures: dict[str, Mapping[str, float | None]] = {}
        self._course, self._folder = course, course.folder
        self._is_well_formed = is_well_formed
        self._training = [own for q in course.training if (own := examples_of(q.id))]
        prompts = {q.id: materials[q.id].prompt for q in course.held_out if materials[q.id].prompt}
        self._held_out_prompts = list(prompts.values())[:MOST_REPLIES_JUDGED]
        self._held_out = [
            replace(example, prompts=[prompt])
            for id, prompt in prompts.items()
            for example in examples_of(id)
        ]
        self._accelerator = Accelerator()
        torch.manual_seed(course.seed)
        self._student = Student(course.base, self._accelerator.device)
        self._optimiser = Optimiser(self._student, self._accelerator, self._folder)
        self.curves = self._optimiser.curves
        self._measure("base")

    def fine_tune(self) -> None:
        batches, curve = self._batches(), self.curves["loss"]
        with self._progress("training", len(batches), len(curve)) as advance:
            for step in range(len(curve), len(batches)):
                epoch, batch = batches[step]
                share = min((step + 1) / WARM_UP_STEPS, 1 - step / len(batches))
                loss = self._optimiser.step(
                    batch, partial(self._loss, epoch), share * LEARNING_RATE
                )
                curve.append(loss / self._tokens(batch))
                self._optimiser.checkpoint(now=step + 1 == len(batches))
                advance(1)
        self._measure("tuned")

    def reinforce(self, rounds: Sequence[Round]) -> None:
        curve = self.curves["reward"]
        with self._progress("PPO", len(rounds), len(curve)) as advance:
            for number in range(len(curve), len(rounds)):
                torch.manual_seed(self._course.seed + number)
                stored = self._folder.once(f"round-{number}", partial(rounds[number], self._sample))
                rollouts = [Rollout(**fields) for fields in stored]
                self._improve(rollouts)
                curve.append(mean(rollout.reward for rollout in rollouts))
                self._optimiser.checkpoint(now=True)
                advance(1)
        self._measure("reinforced")

    def export(self, name: str) -> Path:
        """A GGUF file if the embedded runtime knows the base, and else a checkpoint's folder."""
        self._accelerator.end_training()
        checkpoint = self._folder.path / "model"
        product = self._folder.path / f"{name}.gguf" if self._student.family else checkpoint

        def write() -> str:
            self._student.save_merged(checkpoint)
            if self._student.family:
                convert(checkpoint, product)
                shutil.rmtree(checkpoint)
            return product.name

        self._folder.once("export", write)
        return product

    def _progress(
        self, activity: str, total: int, done: int
    ) -> AbstractContextManager[Callable[[int], object]]:
        return progress_bar(activity, total, " steps", done=done, quiet=not self._folder.is_leader)

    def _batches(self) -> list[tuple[int, list[Example]]]:
        """A question's paths stay in one step, since their weights are relative to each other."""
        chance, batches = random.Random(self._course.seed), []
        for epoch in range(self._course.epochs):
            order = chance.sample(self._training, len(self._training))
            for start in range(0, len(order), QUESTIONS_A_STEP):
                batches.append((epoch, list(chain(*order[start : start + QUESTIONS_A_STEP]))))
        return batches

    def _loss(self, epoch: int, example: Example) -> Tensor:
        prompt = example.prompts[epoch % len(example.prompts)]
        log_chances, _ = self._student.read(prompt, self._student.encode(example.reply))
        return losses.weighted_likelihood(log_chances, example.weight)

    def _tokens(self, examples: Sequence[Example]) -> float:
        return sum(each.weight * len(self._student.encode(each.reply)) for each in examples)

    def _sample(self, prompt: str) -> Rollout:
        tokens = self._student.write(prompt, at_random=True)
        return Rollout(prompt, self._student.decode(tokens), tokens)

    def _improve(self, rollouts: Sequence[Rollout]) -> None:
        with torch.no_grad():
            old = [self._student.read(each.prompt, each.tokens) for each in rollouts]
        gains = [each.reward - values for each, (_, values) in zip(rollouts, old, strict=True)]
        # The value head starts at zero, which would make every plan look better than expected.
        usual = torch.stack([gain.mean() for gain in gains]).mean()

        def loss_of(place: int) -> Tensor:
            rollout, advantages = rollouts[place], gains[place] - usual
            log_chances, values = self._student.read(rollout.prompt, rollout.tokens)
            return losses.ppo(log_chances, old[place][0], advantages, values, rollout.reward)

        for _ in range(PPO_EPOCHS):
            self._optimiser.step(range(len(rollouts)), loss_of, PPO_LEARNING_RATE)

    def _measure(self, point: str) -> None:
        """The replies are free, whereas the embedded runtime would hold them to their form."""

        def measure() -> dict[str, float | None]:
            prompts, student, good = self._held_out_prompts, self._student, 0
            with torch.no_grad(), progress_bar("measuring", len(prompts), " replies") as advance:
                loss = sum(float(self._loss(0, example)) for example in self._held_out)
                for prompt in prompts:
                    good += self._is_well_formed(student.decode(student.write(prompt)))
                    advance(1)
            each_token = round(loss / self._tokens(self._held_out), 4) if self._held_out else None
            return {"loss": each_token, "well_formed": good, "replies": len(prompts)}

        self.measures[point] = self._folder.once(point, measure)
