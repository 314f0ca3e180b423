"""Converts a SmolLM checkpoint from safetensors to quantised GGUF, without torch."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.system.background import progress_bar

Quantisation = gguf.GGMLQuantizationType

# Below this many parameters, four bits cost more accuracy than their speed is worth.
FOUR_BIT_PARAMETERS = 1_000_000_000

_TURNS = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
)
# The makers' template for SmolLM3 thinks aloud, and begins with today's date, which would void
# the cached prompt prefix daily.
_NO_THINKING = (
    "<|im_start|>system\n## Metadata\n\nReasoning Mode: /no_think\n\n<|im_end|>\n"
    + _TURNS
    + "{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}"
)


@dataclass(frozen=True)
class Family:
    """A family of models that we can convert, with what its GGUF file must state."""

    architecture: gguf.MODEL_ARCH
    pre_tokenizer: str
    chat_template: str


# By model type and vocabulary size, which tells SmolLM2 from other models of type llama.
_FAMILIES = {
    ("smollm3", 128256): Family(gguf.MODEL_ARCH.SMOLLM3, "llama-bpe", _NO_THINKING),
    ("llama", 49152): Family(
        gguf.MODEL_ARCH.LLAMA, "smollm", _TURNS + "{{ '<|im_start|>assistant\\n' }}"
    ),
}


def family_of(config: Mapping[str, Any]) -> Family | None:
    """Returns the family of the model that a config.json describes, if we can convert it."""
    return _FAMILIES.get((config.get("model_type", ""), config.get("vocab_size", 0)))


def convert(checkpoint: Path, family: Family, target: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_text())
    tensors = dict(_read_tensors(checkpoint))
    large = sum(tensor.size for tensor in tensors.values()) >= FOUR_BIT_PARAMETERS
    draft = target.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, gguf.MODEL_ARCH_NAMES[family.architecture])
    _write_shape(writer, config)
    _write_tokenizer(writer, family, config, checkpoint / "tokenizer.json")
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    with progress_bar("converting the model", len(tensors), " tensors") as advance:
        for name, stored in tensors.items():
            weights = (stored.astype(np.uint32) << 16).view(np.float32)  # numpy has no bfloat16.
            if name.endswith("q_proj.weight"):
                weights = _interleave_halves(weights, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                weights = _interleave_halves(weights, config["num_key_value_heads"])
            kind = Quantisation.Q4_0 if large and ".layers." in name else Quantisation.Q8_0
            kind = kind if weights.ndim > 1 else Quantisation.F32
            renamed = names.get_name(name, try_suffixes=[".weight"]) or name
            writer.add_tensor(renamed, gguf.quantize(weights, kind), raw_dtype=kind)
            advance(1)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(target)


def _read_tensors(checkpoint: Path) -> Iterator[tuple[str, NDArray[np.uint16]]]:
    for file in sorted(checkpoint.glob("*.safetensors")):
        content = np.memmap(file, dtype=np.uint8, mode="r")
        body = 8 + int.from_bytes(content[:8].tobytes(), "little")
        for name, entry in json.loads(content[8:body].tobytes()).items():
            if name == "__metadata__":
                continue
            if entry["dtype"] != "BF16":
                raise BadInput(f"{file} is not in bfloat16", hint="Name a GGUF file instead.")
            start, end = (body + offset for offset in entry["data_offsets"])
            yield name, np.asarray(content[start:end]).view(np.uint16).reshape(entry["shape"])


def _interleave_halves(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates adjacent pairs of a head; transformers rotates its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _write_shape(writer: gguf.GGUFWriter, config: Mapping[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _write_tokenizer(
    writer: gguf.GGUFWriter, family: Family, config: Mapping[str, Any], file: Path
) -> None:
    tokenizer = json.loads(file.read_text(encoding="utf-8"))
    entries = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
    ordered = [entries[number] for number in range(config["vocab_size"])]
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([text for text, _ in ordered])
    writer.add_token_types([kind for _, kind in ordered])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(family.chat_template)
