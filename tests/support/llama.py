"""A real language model, served by llama.cpp on a free loopback port."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

# The model's own template leaves tools out.
CHAT_TEMPLATE = Path(__file__).resolve().parents[3] / "shared" / "recipes" / "smollm-tools.jinja"
LONGEST_START_SECONDS = 90


@contextmanager
def llama_server():
    """Yield the base URL of SmolLM2, or skip the test, saying what is missing."""
    weights = os.environ.get("TEST_MODEL_GGUF")
    if not weights or not Path(weights).is_file():
        pytest.skip("TEST_MODEL_GGUF does not name a GGUF file of SmolLM2-135M-Instruct")
    if not (program := shutil.which("llama-server")):
        pytest.skip("llama-server is not on PATH")
    if not CHAT_TEMPLATE.is_file():
        pytest.skip(f"the chat template {CHAT_TEMPLATE} is missing")

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "--model", weights, "--host", "127.0.0.1", "--port", str(port), "--offline"]
    command += ["--no-webui", "--jinja", "--chat-template-file", str(CHAT_TEMPLATE)]
    # Its threads spin while they wait for each other, so on a busy machine one is faster than two.
    command += ["--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + LONGEST_START_SECONDS
            while not _is_ready(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    pytest.fail(f"llama-server did not start:\n{log.read().decode(errors='replace')[-2000:]}")
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        with suppress(OSError, HTTPException):
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False
    finally:
        connection.close()
