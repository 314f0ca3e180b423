"""Turns texts into vectors, with a small ONNX model on this machine or the user's endpoint."""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import openai

from nl2sql_catalog.errors import Unavailable
from nl2sql_catalog.options import EmbeddingOptions
from nl2sql_catalog.system import hub
from nl2sql_catalog.system.background import in_thread
from nl2sql_catalog.system.endpoint import Endpoint

LONGEST_TEXT_TOKENS = 256
_FILES = ("onnx/model.onnx", "tokenizer.json")


class Embedder(Protocol):
    """A model that turns texts into vectors, so that similar meanings lie close together."""

    name: str

    async def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


def make_embedder(options: EmbeddingOptions) -> Embedder | None:
    if options.name == "none":
        return None
    return EndpointEmbedder(options) if options.url else OnnxEmbedder(options.name)


class OnnxEmbedder:
    """An embedding model that runs in this process, and is downloaded on first use."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._loaded: tuple[Any, Any] | None = None
        self._loading = threading.Lock()

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        return await in_thread(lambda: self._embed(texts))

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Batches only texts of equal length, since on a CPU padding costs more than it gains."""
        with self._loading:
            tokenizer, session = self._loaded = self._loaded or self._load()
        by_length: dict[int, dict[int, list[int]]] = defaultdict(dict)
        for place, text in enumerate(texts):
            tokens = tokenizer.encode(text).ids
            by_length[len(tokens)][place] = tokens
        vectors: dict[int, list[float]] = {}
        for batch in by_length.values():
            ids = np.array(list(batch.values()), dtype=np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            states = session.run(
                None, {item.name: feed[item.name] for item in session.get_inputs()}
            )
            vectors |= zip(batch, states[0].mean(axis=1).tolist(), strict=True)
        return [vectors[place] for place in range(len(texts))]

    def _load(self) -> tuple[Any, Any]:
        # Only this stops its reports to Microsoft, and only before the import.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime
        from tokenizers import Tokenizer

        folder = Path(self.name).expanduser()
        if not folder.is_dir():
            folder = hub.download(self.name, _FILES, "the embedding model")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The relay and the language model need the others.
        try:
            session = onnxruntime.InferenceSession(folder / _FILES[0], options)
            tokenizer = Tokenizer.from_file(str(folder / _FILES[1]))
        except Exception as error:  # Neither library has an error class of its own.
            raise Unavailable(
                f"cannot load the embedding model from {folder}: {error}",
                hint=f"[embedding] name must be a repository or folder with {', '.join(_FILES)}.",
            ) from error
        tokenizer.no_padding()
        tokenizer.enable_truncation(LONGEST_TEXT_TOKENS)
        return tokenizer, session


class EndpointEmbedder:
    """An embedding model behind an OpenAI-compatible endpoint."""

    def __init__(self, options: EmbeddingOptions) -> None:
        self.name = options.name
        self._endpoint = Endpoint(options.url, options.api_key, options.headers, "embedding")
        self._client = self._endpoint.client.with_options(timeout=20, max_retries=1)

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        endpoint = self._endpoint
        try:
            reply = await self._client.embeddings.create(
                model=self.name,
                input=[text[: 8 * LONGEST_TEXT_TOKENS] for text in texts],
                encoding_format="float",
            )
            return [reply.data[place].embedding for place in range(len(texts))]
        except openai.APIStatusError as error:
            # Providers allow from 10 to 2,048 texts a request.
            if error.status_code in (400, 413, 422) and (half := len(texts) // 2):
                return await self.embed(texts[:half]) + await self.embed(texts[half:])
            raise endpoint.refusal(error.status_code, error.body) from None
        except openai.APIConnectionError as error:
            raise endpoint.unreachable(error) from None
        except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError):
            raise Unavailable(
                f"what {endpoint.address} sent are not embeddings", hint=endpoint.hint(404)
            ) from None
