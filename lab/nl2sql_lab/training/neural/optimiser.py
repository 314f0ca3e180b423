"""Takes gradient steps, on one device or several, and keeps the checkpoint."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from accelerate import Accelerator
from torch import Tensor

from nl2sql_lab.training.neural.lora_model import LoraModel
from nl2sql_lab.training.run_folder import RunFolder

T = TypeVar("T")

VALUE_HEAD_RATE = 1e-2
LONGEST_GRADIENT = 1.0
SECONDS_BETWEEN_CHECKPOINTS = 30
CHECKPOINT = "checkpoint.pt"


class Optimiser:
    """The optimiser of a training, with the checkpoint from which it resumes."""

    def __init__(self, lora: LoraModel, accelerator: Accelerator, folder: RunFolder) -> None:
        self.curves: dict[str, list[float]] = defaultdict(list)
        """A point for each finished piece of work, so also where to resume."""
        self._lora, self._accelerator, self._folder = lora, accelerator, folder
        adapters = [p for p in lora.model.parameters() if p.requires_grad]
        self._adam = torch.optim.AdamW(adapters, weight_decay=0)
        head = list(lora.value_head.parameters())
        self._adam.add_param_group({"params": head, "lr": VALUE_HEAD_RATE})
        self._saved_at = time.monotonic()
        if (file := folder.path / CHECKPOINT).exists():
            saved = torch.load(file, map_location="cpu", weights_only=True)
            lora.load_state_dict(saved["weights"], strict=False)
            self._adam.load_state_dict(saved["adam"])
            self.curves.update(saved["curves"])

    def step(self, batch: Sequence[T], loss_of: Callable[[T], Tensor], rate: float) -> float:
        """Gives the summed loss. Items go one at a time, so memory is that of the longest."""
        accelerator, learnt = self._accelerator, list(self._lora.learnt.values())
        total = torch.zeros((), device=accelerator.device)
        for parameter in learnt:
            parameter.grad = torch.zeros_like(parameter)
        for item in batch[accelerator.process_index :: accelerator.num_processes]:
            loss = loss_of(item)
            accelerator.backward(loss / len(batch))
            total += loss.detach()
        # By hand, since the processes' shares of a batch may differ in size.
        for parameter in learnt:
            parameter.grad = accelerator.reduce(parameter.grad, "sum")
        torch.nn.utils.clip_grad_norm_(learnt, LONGEST_GRADIENT)
        self._adam.param_groups[0]["lr"] = rate
        self._adam.step()
        return float(accelerator.reduce(total, "sum"))

    def checkpoint(self, *, now: bool = False) -> None:
        is_due = now or time.monotonic() - self._saved_at > SECONDS_BETWEEN_CHECKPOINTS
        if is_due and self._folder.is_leader:
            state = {
                "weights": {name: p.detach() for name, p in self._lora.learnt.items()},
                "adam": self._adam.state_dict(),
                "curves": dict(self.curves),
            }
            with self._folder.replacing(CHECKPOINT) as draft, draft.open("wb") as file:
                torch.save(state, file)
            self._saved_at = time.monotonic()
