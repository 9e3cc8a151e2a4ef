from jsonschema import Draft202012Validator

from agent_runtime.engine.models import default_model
from agent_runtime.services.library import put_library_entry
from definitions.reader import Source


def test_there_is_a_schema_for_each_kind_of_tool_and_connection(server):
    schemas = server.http.get("/api/entry-schemas").json()

    assert {"http", "python", "mcp", "workflow"} <= set(schemas["tool"])
    assert {"api", "mailbox", "telegram"} <= set(schemas["connection"])
    assert Draft202012Validator(schemas["tool"]["http"]).is_valid({"url": "/orders"})
    assert not Draft202012Validator(schemas["connection"]["telegram"]).is_valid({})


def test_the_default_model_is_the_one_so_named_or_else_that_of_the_settings(home):
    from_settings = default_model(home.app, home.key)
    put_library_entry(home.app, home.key, "model", "default", Source.of({"model": "scripted"}))
    stored = default_model(home.app, home.key)

    assert (from_settings.model, from_settings.from_settings) == ("stand-in", True)
    assert (stored.model, stored.from_settings) == ("scripted", False)
