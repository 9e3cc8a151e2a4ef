import os
from itertools import count

import pytest
from typer.testing import CliRunner

from agent_nodes import plugins
from dagwright.cli import cli


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Calls the command line in this process, which saves seconds of imports. The home is `home`'s."""
    for name in [name for name in os.environ if name.startswith("DAGWRIGHT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DAGWRIGHT_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def call(*arguments, input=None, **settings):
        env = {f"DAGWRIGHT_{name.upper()}": str(value) for name, value in settings.items()}
        return CliRunner().invoke(cli, [*map(str, arguments)], input, env, catch_exceptions=False)

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Adds a package with these entry points to this process, for the length of the test."""
    numbers = count()

    def forget():
        plugins.installed.cache_clear()
        plugins._try_load.cache_clear()

    def install(entry_points, **modules):
        site = tmp_path / f"site{next(numbers)}"
        (about := site / "acme-1.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text("Name: acme\nVersion: 1\n")
        (about / "entry_points.txt").write_text(entry_points)
        for name, source in modules.items():
            (site / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(site)
        forget()

    yield install
    forget()
