"""Texts to vectors, with ONNX Runtime."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdpp_pipeline.errors import PdppError
from pdpp_pipeline.reading.semantic.model import TOKENIZER, Model

_TOKENS_A_BATCH = 1024
Floats = NDArray[np.float32]


class UnusableModel(PdppError):
    """Its files are missing, damaged, or those of another kind of model."""


class Embedder:
    def __init__(self, model: Model, folder: Path, threads: int = 0) -> None:
        """With `threads` 0 it uses every core."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self.model = model
        with self._blaming_the_model():
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER)).compile()
            self._truncation = tokenizers.Truncation(model.most_tokens)
            self._session = onnxruntime.InferenceSession(
                folder / model.weights, options, providers=["CPUExecutionProvider"]
            )

    def embed_query(self, text: str) -> Floats:
        encodable = text.encode(errors="replace").decode()
        return np.asarray(self._embed([self.model.query_prefix + encodable])[0])

    def embed_passages(self, passages: list[str]) -> Floats:
        return self._embed([self.model.passage_prefix + passage for passage in passages])

    def _embed(self, texts: list[str]) -> Floats:
        """Each of length 1. Texts of like length go together, so that little is padding."""
        with self._blaming_the_model():
            encode = self._tokenizer.encode
            tokens = [encode(t, padding=None, truncation=self._truncation).ids for t in texts]
            order = sorted(range(len(texts)), key=lambda at: -len(tokens[at]))
            batches, start = [], 0
            while start < len(order):
                end = start + max(_TOKENS_A_BATCH // max(len(tokens[order[start]]), 1), 1)
                batches.append(self._run([tokens[at] for at in order[start:end]]))
                start = end
        return unit_length(np.concatenate(batches)[np.argsort(order)])

    def _run(self, batch: list[list[int]]) -> Floats:
        ids = np.zeros((len(batch), max(len(batch[0]), 1)), np.int64)
        mask = np.zeros_like(ids)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        wanted = {each.name: inputs[each.name] for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        is_pooled = "sentence_embedding" in outputs
        (states,) = self._session.run(["sentence_embedding"] if is_pooled else outputs[:1], wanted)
        if not is_pooled:
            first = self.model.pools_first_token
            states = states[:, 0] if first else np.einsum("btd,bt->bd", states, mask)
        return np.asarray(states, np.float32)

    @contextmanager
    def _blaming_the_model(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Neither library has a base class for its errors.
            cause = str(error).partition("\n")[0].rstrip(".")
            raise UnusableModel(
                f"The model {self.model.name} cannot be used: {cause}. Run `pdpp index` to install"
                " it again, or choose a sentence-embedding model with `pdpp index --model`."
            ) from None


def unit_length(vectors: NDArray[np.number]) -> Floats:
    floats = vectors.astype(np.float32)
    return np.asarray(floats / np.maximum(np.linalg.norm(floats, axis=1, keepdims=True), 1e-9))
