"""The lowest layer: the contracts that plugins implement, their types, expressions and the built-in nodes.

Start with `contract`, which defines a node type. Nothing here imports Dagster, SQL or an HTTP client.
"""
