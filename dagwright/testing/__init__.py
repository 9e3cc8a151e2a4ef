"""Workflow tests, for pytest and other runners. `dagwright test` uses the same names."""

from dagwright.testing.difference import Difference
from dagwright.testing.loading import find_test_files, load_tests
from dagwright.testing.running import Verdict, WorkflowTest

__all__ = ["Difference", "Verdict", "WorkflowTest", "find_test_files", "load_tests"]
