"""Takes a model through supervised training and PPO, measures it, and exports it."""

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

from nl2sql_catalog.system.background import progress_bar
from nl2sql_engine.model.embedded.convert import convert
from nl2sql_lab.training.neural import losses
from nl2sql_lab.training.neural.lora_model import LoraModel
from nl2sql_lab.training.neural.optimiser import Optimiser
from nl2sql_lab.training.training_prompts import Example, Rollout, TrainingPrompts
from nl2sql_lab.training.training_run import TrainingRun

Round = Callable[[Callable[[str], Rollout]], Sequence[Rollout]]

QUESTIONS_A_STEP = 4
LEARNING_RATE, PPO_LEARNING_RATE = 5e-4, 3e-5
WARM_UP_STEPS = 3
PPO_EPOCHS = 2
MOST_REPLIES_JUDGED = 30


class Trainer:
    """The trainer of one LoRA model."""

    def __init__(
        self,
        training_run: TrainingRun,
        prompts_by_id: Mapping[str, TrainingPrompts],
        examples_of: Callable[[str], Sequence[Example]],
        is_well_formed: Callable[[str], bool],
    ) -> None:
        self.measures: dict[str, Mapping[str, float | None]] = {}
        self._training_run, self._folder = training_run, training_run.folder
        self._is_well_formed = is_well_formed
        self._training = [own for q in training_run.training if (own := examples_of(q.id))]
        prompts = {
            q.id: prompts_by_id[q.id].prompt
            for q in training_run.held_out
            if prompts_by_id[q.id].prompt
        }
        self._held_out_prompts = list(prompts.values())[:MOST_REPLIES_JUDGED]
        self._held_out = [
            replace(example, prompts=[prompt])
            for id, prompt in prompts.items()
            for example in examples_of(id)
        ]
        self._accelerator = Accelerator()
        torch.manual_seed(training_run.seed)
        self._lora = LoraModel(training_run.base, self._accelerator.device)
        self._optimiser = Optimiser(self._lora, self._accelerator, self._folder)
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
                torch.manual_seed(self._training_run.seed + number)
                stored = self._folder.once(f"round-{number}", partial(rounds[number], self._sample))
                rollouts = [Rollout(**fields) for fields in stored]
                self._improve(rollouts)
                curve.append(mean(rollout.reward for rollout in rollouts))
                self._optimiser.checkpoint(now=True)
                advance(1)
        self._measure("reinforced")

    def export(self, name: str) -> Path:
        """Writes a GGUF file if the embedded runtime knows the base, or else a checkpoint."""
        self._accelerator.end_training()
        checkpoint = self._folder.path / "model"
        product = self._folder.path / f"{name}.gguf" if self._lora.family else checkpoint

        def write() -> str:
            self._lora.save_merged(checkpoint)
            if self._lora.family:
                convert(checkpoint, self._lora.family, product)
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
        chance, batches = random.Random(self._training_run.seed), []
        for epoch in range(self._training_run.epochs):
            order = chance.sample(self._training, len(self._training))
            for start in range(0, len(order), QUESTIONS_A_STEP):
                batches.append((epoch, list(chain(*order[start : start + QUESTIONS_A_STEP]))))
        return batches

    def _loss(self, epoch: int, example: Example) -> Tensor:
        prompt = example.prompts[epoch % len(example.prompts)]
        log_probabilities, _ = self._lora.read(prompt, self._lora.encode(example.reply))
        return losses.weighted_likelihood(log_probabilities, example.weight)

    def _tokens(self, examples: Sequence[Example]) -> float:
        return sum(each.weight * len(self._lora.encode(each.reply)) for each in examples)

    def _sample(self, prompt: str) -> Rollout:
        tokens = self._lora.write(prompt, at_random=True)
        return Rollout(prompt, self._lora.decode(tokens), tokens)

    def _improve(self, rollouts: Sequence[Rollout]) -> None:
        with torch.no_grad():
            old = [self._lora.read(each.prompt, each.tokens) for each in rollouts]
        gains = [each.reward - values for each, (_, values) in zip(rollouts, old, strict=True)]
        # The value head starts at zero, which would make every plan look better than expected.
        usual = torch.stack([gain.mean() for gain in gains]).mean()

        def loss_of(place: int) -> Tensor:
            rollout, advantages = rollouts[place], gains[place] - usual
            log_probabilities, values = self._lora.read(rollout.prompt, rollout.tokens)
            return losses.ppo(log_probabilities, old[place][0], advantages, values, rollout.reward)

        for _ in range(PPO_EPOCHS):
            self._optimiser.step(range(len(rollouts)), loss_of, PPO_LEARNING_RATE)

    def _measure(self, point: str) -> None:
        """The replies are free, whereas the embedded runtime would hold them to their form."""

        def measure() -> dict[str, float | None]:
            prompts, lora, good = self._held_out_prompts, self._lora, 0
            with torch.no_grad(), progress_bar("measuring", len(prompts), " replies") as advance:
                loss = sum(float(self._loss(0, example)) for example in self._held_out)
                for prompt in prompts:
                    good += self._is_well_formed(lora.decode(lora.write(prompt)))
                    advance(1)
            each_token = round(loss / self._tokens(self._held_out), 4) if self._held_out else None
            return {"loss": each_token, "well_formed": good, "replies": len(prompts)}

        self.measures[point] = self._folder.once(point, measure)
