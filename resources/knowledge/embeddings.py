"""Turns texts into vectors, with an OpenAI-compatible server or a local ONNX model.

An embedding model is a named model like any other, so it has the same API key, prices and rate limit.
"""

import asyncio
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from agent_nodes.errors import StepError
from agent_nodes.models import Usage
from agent_nodes.reach import Reach
from agent_nodes.values import to_text
from resources.models.config import ModelConfig

if TYPE_CHECKING:
    import httpx2

    from resources.knowledge.onnx_model import OnnxModel

LOCAL, OPENAI = "onnx:", "openai:"
OPENAI_URL = "https://api.openai.com/v1"
BUSY_STATUSES = (429, 503, 529)


@dataclass(frozen=True)
class Embeddings:
    vectors: list[bytes]
    """Little-endian 32-bit floats, scaled to length 1."""
    usage: Usage


def is_local(config: ModelConfig) -> bool:
    return config.base_url is None and config.model.startswith(LOCAL)


def check_can_embed(name: str, config: ModelConfig, reach: Reach) -> None:
    if not (config.base_url or config.model.startswith((LOCAL, OPENAI))):
        advice = f'An embedding model has a "base_url", or begins with "{OPENAI}" or "{LOCAL}".'
        raise StepError("model_not_configured", f'The model "{name}" cannot make embeddings. {advice}')
    if is_local(config) and reach.networks is not None:
        reason = "which only the operator's own organisation may do. Use a model on a server"
        raise StepError("model_not_configured", f'The model "{name}" runs on this machine, {reason}.')


class Embedder:
    """Makes embeddings, and keeps the last local model loaded. Any thread or event loop may use it."""

    def __init__(self) -> None:
        self._local: tuple[str, OnnxModel] | None = None
        self._loading = threading.Lock()
        self._batches = ThreadPoolExecutor(1, "embedding")
        """A batch uses every processor for seconds. So batches queue here, where they delay no search."""

    async def embed(
        self, config: ModelConfig, api_key: str | None, reach: Reach, texts: Sequence[str]
    ) -> Embeddings:
        if is_local(config):
            threads, source = self._batches if len(texts) > 1 else None, config.model.removeprefix(LOCAL)
            return await asyncio.get_running_loop().run_in_executor(
                threads, self._embed_locally, source, texts
            )
        reply = await _request(config, _api_key(config, api_key, reach), reach, texts)
        return await asyncio.to_thread(_read_reply, config, reply, len(texts))

    def _embed_locally(self, source: str, texts: Sequence[str]) -> Embeddings:
        try:
            from resources.knowledge.onnx_model import OnnxModel
        except ImportError:
            advice = "Install it with: pip install 'dagwright[embeddings]'"
            raise StepError("model_not_configured", f"A local model needs ONNX Runtime. {advice}") from None
        with self._loading:
            if self._local is None or self._local[0] != source:
                self._local = source, OnnxModel(source)
            model = self._local[1]
        vectors, tokens = model.embed(texts)
        return Embeddings(_unit_vectors(vectors), Usage(input_tokens=tokens, cost=0))


def _api_key(config: ModelConfig, api_key: str | None, reach: Reach) -> str:
    """The server's own key goes only to OpenAI, and only for the operator's organisation."""
    if not (api_key or config.base_url or reach.is_confined):
        api_key = os.environ.get("OPENAI_API_KEY")
    api_key = (api_key or "").strip()
    if not (api_key.isascii() and api_key.isprintable() and (api_key or config.base_url)):
        advice = 'Store the key as a secret, and name that in its "api_key_secret".'
        raise StepError("model_not_configured", f"{_subject(config)} has no usable API key. {advice}")
    return api_key


async def _request(
    config: ModelConfig, api_key: str, reach: Reach, texts: Sequence[str]
) -> "httpx2.Response":
    client = await asyncio.to_thread(_open_client, reach)
    import httpx2

    url = f"{(config.base_url or OPENAI_URL).rstrip('/')}/embeddings"
    model = config.model if config.base_url else config.model.removeprefix(OPENAI)
    headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
    try:
        async with client, asyncio.timeout(config.timeout_seconds):
            reply = await client.post(url, json={"model": model, "input": list(texts)}, headers=headers)
    except TimeoutError:
        message = f"{_subject(config)} did not answer in {config.timeout_seconds:g} s."
        raise StepError("model_error", message, retryable=True) from None
    except httpx2.HTTPError as error:
        message = f"{_subject(config)} could not be reached: {error!r}. Check that its server is running."
        is_unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        raise StepError("model_error", message, retryable=True, busy=is_unsent) from None
    if not reply.is_success:
        raise _refusal(config, api_key, reply)
    return reply


def _open_client(reach: Reach) -> "httpx2.AsyncClient":
    import httpx2

    from resources.network.http import open_client

    return open_client(reach, timeout=httpx2.Timeout(None, connect=30))


def _refusal(config: ModelConfig, api_key: str, reply: "httpx2.Response") -> StepError:
    status, said = reply.status_code, reply.text
    # OpenAI answers 429 for an empty account as for a rate limit.
    can_wait = "insufficient_quota" not in said
    with suppress(ValueError, LookupError, TypeError):
        said = to_text(reply.json()["error"]["message"])
    said = " ".join((said.replace(api_key, "[key]") if api_key else said).split())[:500].rstrip(".")
    wait = reply.headers.get("retry-after", "")
    return StepError(
        "model_error",
        f"{_subject(config)} answered {status}: {said or 'no reason given'}.",
        retryable=can_wait and (status in (408, 429) or status >= 500),
        busy=can_wait and status in BUSY_STATUSES,
        retry_after_seconds=int(wait) if wait.isdecimal() else None,
        details={"status": status},
    )


def _read_reply(config: ModelConfig, reply: "httpx2.Response", count: int) -> Embeddings:
    try:
        body = reply.json()
        items = sorted(body["data"], key=lambda item: item.get("index") or 0)
        vectors = _unit_vectors([item["embedding"] for item in items])
        tokens = (body.get("usage") or {}).get("prompt_tokens")
        usage = Usage(input_tokens=tokens or 0, cost=_cost(config, tokens))
    except (ValueError, LookupError, TypeError, AttributeError):
        vectors = []
    if len(vectors) != count:
        message = f"{_subject(config)} did not return one vector for each text. Is it an embedding model?"
        raise StepError("model_error", message)
    return Embeddings(vectors, usage)


def _unit_vectors(vectors: Any) -> list[bytes]:
    import numpy as np

    matrix = np.array(vectors, "<f4")
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError("These are not vectors of one length.")
    matrix /= np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)
    return [row.tobytes() for row in matrix]


def _cost(config: ModelConfig, tokens: int | None) -> float | None:
    if (price := config.input_price_per_million) is not None:
        return None if tokens is None and price else (tokens or 0) * price / 1_000_000
    from genai_prices import Usage as Priced
    from genai_prices import calc_price

    with suppress(LookupError, ValueError):
        if tokens is not None:
            model = config.model if config.base_url else config.model.removeprefix(OPENAI)
            url = config.base_url or OPENAI_URL
            return float(calc_price(Priced(input_tokens=tokens), model, provider_api_url=url).total_price)
    return None


def _subject(config: ModelConfig) -> str:
    return f'The model "{config.model}"' + (f" at {config.base_url}" if config.base_url else "")
