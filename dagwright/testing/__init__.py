"""Workflow tests, for `dagwright test`, pytest and other runners.

Start reading at `runner`, which loads a test file and runs each case. `format` defines the file,
`workflow_under_test` finds the workflow, `simulation` replaces the outside world, and `comparison` explains
how a run differs from what was expected.
"""

from dagwright.testing.comparison import Difference
from dagwright.testing.runner import Verdict, WorkflowTest, find_test_files, load_tests

__all__ = ["Difference", "Verdict", "WorkflowTest", "find_test_files", "load_tests"]
