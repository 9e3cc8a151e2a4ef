"""The REST API, in a module per resource.

A route parses its request, calls a function in `agent_runtime.services`, and returns the result. Its `@allow`
declares who may call it. Its docstring is published as its description in the OpenAPI document.
"""
