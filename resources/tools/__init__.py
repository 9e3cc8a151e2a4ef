"""The built-in kinds of tool: `http`, `mcp`, `workflow` and `python`.

Validation imports `kinds` and `python`, and the fields in `config`. The clients that do the work,
`http_client` and `mcp_client`, are imported on first use.
"""
