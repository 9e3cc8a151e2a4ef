from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.access.site import ok
from tests.knowledge.bases import Base
from tests.support.llama import llama_server
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "ask-documents.yaml"


@pytest.mark.real_model
def test_the_example_finds_by_meaning_and_answers_with_a_real_model(site, home):
    ok(site.operator.put("/api/models/embedding", json={"model": "onnx:Xenova/all-MiniLM-L6-v2"}))
    base = Base(site.operator, "handbook", embedding_model="embedding")
    for name, text in {
        "a": "Staff get thirty days of paid leave each year.",
        "b": "Automobiles belong in the garage behind our building.",
        "c": "Lunch is served at noon.",
    }.items():
        assert base.add(name, text, wait=120)["error"] is None

    with llama_server() as base_url:
        ok(site.operator.put("/api/models/default", json={"model": "smollm2", "base_url": base_url}))
        home.publish(YAML(typ="safe").load(EXAMPLE), "ask-documents")
        # It shares no word with any document.
        run = home.start("ask-documents", {"question": "Where can I park my car?"})
        until(lambda: not run.record().is_open, 150)

    output = run.read().output

    assert run.read().error is None
    assert output["passages"][0]["document"] == "b"
    assert output["answer"].strip()
