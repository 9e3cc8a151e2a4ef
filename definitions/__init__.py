"""Workflow definitions: the file format, its validation, and its compilation into a Dagster job.

A file passes through these modules in order:

1. `reader` parses the JSON or YAML into a `Source`, which knows the line of each value.
2. `draft` reads the source against the models in `format`, keeping whatever is valid.
3. `validation` runs the checks, and returns a `workflow.Workflow` or raises with every problem.
4. `compiler` turns a published version into a Dagster job.
"""
