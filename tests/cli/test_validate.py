import json
from pathlib import Path

import pytest

from tests.support.building import chain, node, transform
from tests.support.server import Command

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))
BROKEN = """\
nodes:
  - {id: start, type: trigger}
  - {id: summary, type: transform, valeu: 1}
  - {id: end, type: output, value: $.nodes.sumary.output}
edges: [{source: start, target: summary}, {source: summary, target: end}]
"""


def test_the_examples_are_valid_and_checking_them_makes_no_home(dagwright, without_a_home):
    done = dagwright("validate", *EXAMPLES)

    assert (done.returncode, done.stdout.splitlines()) == (0, [f"{file}: valid" for file in EXAMPLES])
    assert not dagwright.home.exists()


def test_every_problem_of_every_file_is_reported_at_once(dagwright, write, tmp_path):
    (tmp_path / "broken.yaml").write_text(BROKEN)
    files = ["broken.yaml", "absent.yaml", write(chain()).name]

    text = dagwright("validate", *files, cwd=tmp_path)
    as_json = dagwright("validate", *files, "--json", cwd=tmp_path)

    assert (text.returncode, as_json.returncode) == (2, 2)
    for said in ("broken.yaml:3: error", 'Did you mean "summary"?', "absent.yaml: error", "flow.json: valid"):
        assert said in text.stdout
    report = json.loads(as_json.stdout)
    assert report["valid"] is False
    assert {(each["file"], each["line"], each["node"]) for each in report["problems"]} == {
        ("broken.yaml", 3, "summary"),
        ("broken.yaml", 4, "end"),
        ("absent.yaml", None, None),
    }


def imported(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_validation_sees_the_library_without_importing_dagster(home, dagwright, write, tmp_path):
    (tmp_path / "agent.yaml").write_text("instructions: Be brief.")
    dagwright("library", "put", "agent", "adviser", tmp_path / "agent.yaml")
    dagwright.env["PYTHONPROFILEIMPORTTIME"] = "1"

    done = dagwright("validate", write(chain(node("ask", "agent", agent="adviser"))))

    assert done.returncode == 0
    assert "definitions.validation" in imported(done)
    assert not imported(done) & {"dagster", "pydantic_ai"}


def test_help_is_printed_without_importing_dagster(dagwright):
    dagwright.env["PYTHONPROFILEIMPORTTIME"] = "1"

    done = dagwright("--help")

    assert "validate" in done.stdout
    assert "dagwright.cli" in imported(done)
    assert not imported(done) & {"dagster", "pydantic_ai"}


def test_the_schema_is_printed_as_json(dagwright):
    assert "nodes" in json.loads(dagwright("schema").stdout)["properties"]


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("max_nodes", "many"),
        ("public_url", "example.invalid"),
        ("model_base_url", "localhost:11434"),
        ("encryption_key", "short"),
        ("home", __file__),
    ],
    ids=["limit", "address", "model", "key", "home"],
)
def test_a_bad_setting_is_named(tmp_path, remote, write, setting, value):
    done = Command(tmp_path, remote, **{setting: value})("publish", write(chain(transform("a"))))

    assert done.returncode == 2
    assert done.stderr.startswith("error: ")
    assert f"DAGWRIGHT_{setting.upper()}" in done.stderr
