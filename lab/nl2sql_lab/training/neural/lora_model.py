"""A base model with low-rank adapters and a value head, which are all that is trained."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import peft
import torch
import transformers
from torch import Tensor

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.model.embedded.convert import family_of

RANK = 16
LONGEST_REPLY = 200


class LoraModel(torch.nn.Module):
    """A frozen language model with trainable LoRA adapters and a value head."""

    def __init__(self, base: Path, device: torch.device) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._base, self._device = base, device
        try:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(base)
            loaded = transformers.AutoModelForCausalLM.from_pretrained(
                base, dtype=_precision(device), use_safetensors=True
            )
        except Exception as error:  # Each library that reads a part has errors of its own.
            raise BadInput(
                f"cannot load the model in {base}: {str(error).splitlines()[0]}",
                hint="Give --base-model a chat model in safetensors.",
            ) from None
        self.family = family_of(json.loads((base / "config.json").read_text()))
        if self.family:  # It must learn on the very text that the embedded runtime will give it.
            self._tokenizer.chat_template = self.family.chat_template
        if not self._tokenizer.chat_template:
            raise BadInput(
                f"{base} has no chat template", hint="Give --base-model an instruct model."
            )
        adapters = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
        self.model = peft.get_peft_model(loaded, adapters)
        self.value_head = torch.nn.Linear(loaded.config.hidden_size, 1)
        for parameter in self.value_head.parameters():
            torch.nn.init.zeros_(parameter)
        self.to(device)

    @property
    def learnt(self) -> dict[str, torch.nn.Parameter]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}

    def encode(self, reply: str) -> list[int]:
        tokens = self._tokenizer.encode(reply, add_special_tokens=False)
        return [*tokens, self._tokenizer.eos_token_id]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True)).strip()

    def read(self, prompt: str, reply: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Returns each reply token's log-probability, and the value of the state before it."""
        tokens = torch.tensor([[*self._prompt(prompt), *reply]], device=self._device)
        output = self.model(
            tokens[:, :-1], logits_to_keep=len(reply), output_hidden_states=True, use_cache=False
        )
        chances = output.logits[0].float().log_softmax(-1).gather(1, tokens[0, -len(reply) :, None])
        # Detached, so that a poor estimate of value cannot spoil the policy.
        states = output.hidden_states[-1][0, -len(reply) :].detach().float()
        return chances[:, 0], self.value_head(torch.nn.functional.normalize(states))[:, 0]

    def write(self, prompt: str, *, at_random: bool = False) -> list[int]:
        tokens = torch.tensor([self._prompt(prompt)], device=self._device)
        # PPO needs draws from the policy itself, so a base's own sampling settings are undone.
        drawing = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
        written = self.model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            max_new_tokens=LONGEST_REPLY,
            eos_token_id=self._tokenizer.eos_token_id,
            repetition_penalty=1.0,
            **(drawing if at_random else {"do_sample": False}),
        )
        return list(written[0, tokens.shape[1] :].tolist())

    def save_merged(self, folder: Path) -> None:
        """Merges the adapters into the base and saves it. The model cannot be trained further."""
        self.model.merge_and_unload().to(torch.bfloat16).save_pretrained(folder)
        self._tokenizer.save_pretrained(folder)
        if self.family:  # The converter reads these as their makers wrote them.
            for name in ("config.json", "tokenizer.json"):
                shutil.copyfile(self._base / name, folder / name)

    def _prompt(self, prompt: str) -> list[int]:
        text = self._tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], tokenize=False, add_generation_prompt=True
        )
        return list(self._tokenizer.encode(text, add_special_tokens=False))


def _precision(device: torch.device) -> torch.dtype:
    """Picks the number format. Where bfloat16 is only emulated, it is many times slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported() else torch.float32
    has_bfloat16 = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if has_bfloat16 else torch.float32
