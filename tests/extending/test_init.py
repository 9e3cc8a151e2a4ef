import json
import re

import jsonschema
import pytest

from agent_nodes.errors import DagwrightError
from agent_nodes.limits import Limits
from definitions.reader import read_source


def test_the_starter_passes_its_test_with_no_model_and_fits_the_schema_that_it_names(call, tmp_path):
    done = call("init", "new folder/é")

    workflow = tmp_path / "new folder/é/reply.yaml"
    hint = re.match(r"# yaml-language-server: \$schema=(\./\S+)\n", workflow.read_text())
    schema = json.loads((workflow.parent / hint[1]).read_bytes())
    jsonschema.validate(read_source(workflow.read_bytes(), Limits()).checked(), schema)
    assert "cd 'new folder/é'" in done.stderr
    assert "1 passed" in call("test", workflow.parent).stdout
    assert not (tmp_path / "home").exists()


def test_nothing_is_overwritten(call, tmp_path):
    (tmp_path / "reply.yaml").write_text("mine")
    (tmp_path / "workflow.schema.json").symlink_to(tmp_path / "elsewhere")

    done = call("init")

    assert (tmp_path / "reply.yaml").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()
    assert "Kept reply.yaml" in done.stderr
    assert "Wrote tests/reply.test.yaml" in done.stderr


def test_a_file_is_no_folder(call, tmp_path):
    (tmp_path / "notes").write_text("mine")

    with pytest.raises(DagwrightError, match="notes is not a folder"):
        call("init", "notes")
