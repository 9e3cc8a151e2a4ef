"""Workflow tests, for pytest and other runners. `dagwright test` uses the same names."""

from dagwright.testing.comparison import Difference
from dagwright.testing.runner import Verdict, WorkflowTest, find_test_files, load_tests

__all__ = ["Difference", "Verdict", "WorkflowTest", "find_test_files", "load_tests"]
