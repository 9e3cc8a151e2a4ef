"""Follows the how-to guides that need no outside service, and looks for the text that they show."""

import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from tests.extending.manual import blocks, files_shown

RECIPES = [
    "branch-and-merge.md",
    "build-an-agent.md",
    "get-structured-output.md",
    "process-a-list.md",
    "remember-between-runs.md",
]


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_prints_what_it_shows(recipe, call):
    for name, content in files_shown(recipe).items():
        Path(name).write_text(content)
    sessions = [(block[1], after[1]) for block, after in pairwise(blocks(recipe)) if block[0] == "sh"]

    assert sessions
    for commands, shown in sessions:
        for command, line in zip(commands.splitlines(), shown.splitlines(), strict=True):
            done = call(*shlex.split(command)[1:])

            assert done.exit_code == 0, done.output
            assert line in done.output
