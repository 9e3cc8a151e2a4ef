"""A sentence-embedding model that runs in this process. It needs the extra `embeddings`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agent_nodes.errors import StepError

# ONNX Runtime reads this as it is imported, and the product calls no address that was not configured.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer, Truncation

MODEL_FILES = ("onnx/model.onnx", "model.onnx")
TOKENIZER_FILE = "tokenizer.json"
POOLING_FILE = "1_Pooling/config.json"
MAX_TOKENS = 512


class OnnxModel:
    """A folder in the layout of Sentence Transformers, or a Hugging Face repository, which is downloaded."""

    def __init__(self, source: str) -> None:
        try:
            folder = Path(source).expanduser()
            if not folder.is_absolute():
                wanted = [*MODEL_FILES, TOKENIZER_FILE, POOLING_FILE]
                folder = Path(snapshot_download(source, allow_patterns=wanted))
            model = next((folder / name for name in MODEL_FILES if (folder / name).exists()), None)
            if model is None or not (folder / TOKENIZER_FILE).exists():
                raise FileNotFoundError(f"It needs {TOKENIZER_FILE}, and {' or '.join(MODEL_FILES)}.")
            onnxruntime.disable_telemetry_events()
            self._session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(folder / TOKENIZER_FILE)
            tokenizer.padding, tokenizer.truncation = None, Truncation(MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            pooling = (
                json.loads((folder / POOLING_FILE).read_text()) if (folder / POOLING_FILE).exists() else {}
            )
        except Exception as error:  # The three libraries share no base class for their errors.
            cause = " ".join(str(error).split())[:300]
            raise StepError(
                "model_not_configured", f'The model "{source}" cannot be loaded: {cause}'
            ) from None
        self._uses_first_token = bool(pooling.get("pooling_mode_cls_token"))

    def embed(self, texts: Sequence[str]) -> tuple[list[NDArray[np.float32]], int]:
        """Return a vector for each text, and the number of tokens. One at a time needs no padding."""
        encoded = [self._tokenizer.encode(text).ids for text in texts]
        return [self._embed(np.array([ids], np.int64)) for ids in encoded], sum(map(len, encoded))

    def _embed(self, ids: NDArray[np.int64]) -> NDArray[np.float32]:
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        wanted = {each.name: inputs.get(each.name) for each in self._session.get_inputs()}
        output: NDArray[np.float32] = self._session.run(None, wanted)[0][0]
        if output.ndim == 2:
            output = output[0] if self._uses_first_token else output.mean(axis=0)
        return output
