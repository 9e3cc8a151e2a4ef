"""Everything that is served over HTTP: the REST API, MCP, sign-in and the web app. Start at `app.py`."""
