import json

import pytest


@pytest.fixture
def write(tmp_path, remote):
    """Writes a definition to a file, which gives the workflow its name."""

    def write(definition, name="flow"):
        file = tmp_path / f"{name}.json"
        variables = {"remote": remote.url} | definition.get("variables", {})
        file.write_text(json.dumps(definition | {"variables": variables}, indent=2))
        return file

    return write
