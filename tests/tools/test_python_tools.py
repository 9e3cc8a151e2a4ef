import asyncio
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import psutil
import pytest

from agent_nodes.errors import StepError
from resources.tools import python
from tests.tools.calling import Tool, have_ended, read_pids, until

BOOKING = '''
    from __future__ import annotations
    from dataclasses import dataclass
    from datetime import date, timedelta
    from pydantic import BaseModel, Field

    class Guest(BaseModel):
        name: str

    @dataclass
    class Booking:
        guest: Guest
        until: date

    def run(guest: Guest, /, day: date, *, nights: int = Field(1, gt=0, description="How long.")) -> Booking:
        """Book a room."""
        return Booking(guest, day + timedelta(nights))
'''

# The regular expression holds the GIL for as good as ever, so no thread of the process could stop it.
BUSY = """
    import os, pathlib, re, subprocess
    def run():
        child = subprocess.Popen(["sleep", "600"])
        pathlib.Path("pids").write_text(f"{os.getpid()} {child.pid}")
        re.match("(a+)+b", "a" * 100)
"""


@pytest.fixture
def tool(tmp_path):
    def make(source, function="tool.py:run", env=None, **options):
        (tmp_path / "tool.py").write_text(dedent(source))
        return Tool({"kind": "python", "function": function, "env": env or {}}, folder=tmp_path, **options)

    return make


def test_the_signature_and_docstring_describe_the_tool(tool):
    described = tool(BOOKING).describe()

    nights = described.input_schema["properties"]["nights"]
    assert (described.description, described.input_schema["required"]) == ("Book a room.", ["guest", "day"])
    assert (nights["description"], nights["default"], nights["type"]) == ("How long.", 1, "integer")


def test_arguments_take_their_declared_types_and_the_result_becomes_json(tool):
    result = tool(BOOKING).call({"guest": {"name": "Ада"}, "day": "2031-01-31"})

    assert result == {"guest": {"name": "Ада"}, "until": "2031-02-01"}


def test_every_wrong_argument_is_named(tool):
    error = tool(BOOKING).error({"guest": {}, "day": "soon", "night": 2})

    assert (error.code, error.retryable) == ("invalid_input", False)
    assert all(said in error.message for said in ('"guest.name"', '"day"', 'Did you mean "nights"?'))


def test_an_input_that_is_no_object_is_refused(tool):
    assert tool(BOOKING).error([1]).code == "invalid_input"


def test_an_async_function_works_and_its_arguments_may_have_any_name(tool):
    source = "async def run(_id, schema, model_config=3, **rest): return [_id, schema, model_config, rest]"

    assert tool(source).call({"_id": 1, "schema": 2, "p0": 4}) == [1, 2, 3, {"p0": 4}]


def test_what_is_printed_goes_to_the_steps_log_without_secrets(tool):
    source = """
        import os, sys
        print("loading")
        def run():
            os.write(1, os.environb[b"KEY"])
            return sys.stdin.read()
    """
    lines = []
    step = SimpleNamespace(log=lines.append)

    assert tool(source, env={"KEY": "{{ secrets.key }}"}, secrets={"key": "hunter2"}, step=step).call() == ""
    assert lines == ["loading\n[secret key]"]


def test_dagwrights_variables_stay_out_of_the_process(tool, monkeypatch):
    monkeypatch.setenv("DAGWRIGHT_OPERATOR_KEY", "operator")

    names = tool("import os\ndef run(): return list(os.environ)").call()

    assert "PATH" in names
    assert "DAGWRIGHT_OPERATOR_KEY" not in names


def test_a_function_imports_the_files_beside_it_and_sees_their_edits(tool, tmp_path):
    (tmp_path / "billing" / "tax").mkdir(parents=True)
    for name, source in {
        "invoice.py": "import smtplib, prices\ndef run(): return prices.GROSS",
        "prices.py": "from tax.rates import VAT\nGROSS = 100 + VAT",
        "tax/rates.py": "VAT = 19",
        "smtplib.py": "raise SystemExit",
    }.items():
        (tmp_path / "billing" / name).write_text(source)

    async def calls():
        async with tool("", "billing/invoice.py:run").open() as call:
            assert await call() == 119
            (tmp_path / "billing" / "tax" / "rates.py").write_text("VAT = 21")
            assert await call() == 121

    asyncio.run(calls())


def test_an_exception_names_its_type_and_the_users_line(tool):
    error = tool("import json\n\ndef run():\n    json.loads('x')").error()

    assert (error.code, error.retryable, error.details) == ("tool_error", True, {"type": "JSONDecodeError"})
    assert error.message.startswith("JSONDecodeError at tool.py, line 4: Expecting value")


@pytest.mark.parametrize(
    ("source", "function", "code", "said"),
    [
        ("def run(): pass", "tools.py:run", "not_found", 'Did you mean "tool.py"?'),
        ("def run(): pass", "tool.py:runs", "not_found", 'Did you mean "run"?'),
        ("def run(): pass", "run", "not_found", "No installed plugin"),
        ("\ndef run(:", "tool.py:run", "invalid_tool", "line 2"),
        ("import absent", "tool.py:run", "invalid_tool", "ModuleNotFoundError at tool.py, line 1"),
        ("def run(): return object()", "tool.py:run", "invalid_value", "is not JSON"),
        ("def run(): return [float('nan')]", "tool.py:run", "invalid_value", "is not JSON"),
        ("def run(): return 'x' * 10**6", "tool.py:run", "limit_exceeded", "DAGWRIGHT_MAX_VALUE_BYTES"),
    ],
)
def test_a_failure_that_cannot_change_is_explained_and_not_retried(tool, source, function, code, said):
    error = tool(source, function, max_value_bytes=10_000).error()

    assert (error.code, error.retryable) == (code, False)
    assert said in error.message


def test_a_function_may_fail_with_a_code_of_its_own(tool):
    source = "from agent_nodes.errors import StepError\ndef run(): raise StepError('sold_out', 'None left.')"

    error = tool(source).error()

    assert (error.code, error.message, error.retryable) == ("sold_out", "None left.", False)


def test_an_installed_plugin_is_found_by_name(tool, tmp_path):
    package = tmp_path / "site" / "shop-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: shop\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[dagwright.functions]\ndouble = shop:double\n")
    (package.parent / "shop.py").write_text("def double(n: int): return 2 * n")

    assert tool("", "double", env={"PYTHONPATH": str(package.parent)}).call({"n": 4}) == 8


def test_without_a_folder_the_file_is_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "tool.py").write_text("def run(): return 1")
    monkeypatch.chdir(tmp_path)

    assert Tool({"kind": "python", "function": "tool.py:run"}).call() == 1


def test_a_warm_process_sees_an_edit_and_a_dead_one_is_replaced(tool):
    source = "import os\ndef run(die=False): return os._exit(3) if die else ['old', os.getpid()]"

    async def calls():
        async with tool(source).open() as call:
            _, pid = await call()
            tool(source.replace("old", "new"))
            assert await call() == ["new", pid]
            with pytest.raises(StepError, match="exited with status 3"):
                await call({"die": True})
            _, another = await call()
            assert pid != another != os.getpid()

    before = psutil.Process().children()
    asyncio.run(calls())
    assert psutil.Process().children() == before


def test_a_process_is_not_shared_between_different_secrets(tool):
    made = tool("import os\ndef run(): return os.environ['KEY']", env={"KEY": "{{ secrets.key }}"})

    async def calls():
        async with made.open() as call:
            for key in ("first", "second"):
                made.scope["secrets"] = {"key": key}
                assert await call() == key

    asyncio.run(calls())


def test_calls_share_a_process_which_ends_when_idle(tool, monkeypatch):
    monkeypatch.setattr(python, "IDLE_SECONDS", 0.5)

    async def in_turn():
        async with tool("import os\ndef run(): return os.getpid()").open() as call:
            pids = {await call() for _ in range(3)}
            await asyncio.to_thread(until, lambda: have_ended(pids))
            return pids

    assert len(asyncio.run(in_turn())) == 1


def test_a_function_does_not_inherit_the_servers_keys(tool, monkeypatch):
    for name in ("OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "DATABASE_URL", "LC_MONETARY", "https_proxy"):
        monkeypatch.setenv(name, "C")

    seen = tool("import os\ndef run(): return [k for k, v in os.environ.items() if v == 'C']").call()

    assert {"LC_MONETARY", "https_proxy"} <= set(seen)
    assert not {"OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "DATABASE_URL"} & set(seen)


def test_cancelling_kills_the_function_and_what_it_started(tool, tmp_path):
    pids = tool(BUSY).cancel({}, when=lambda: read_pids(tmp_path / "pids"))

    assert have_ended(pids[:1])
    assert until(lambda: have_ended(pids))


def test_the_function_dies_with_a_server_that_is_killed(tool, tmp_path):
    tool(BUSY)
    fields = {"kind": "python", "function": "tool.py:run"}
    script = f"from tests.tools.calling import Tool; Tool({fields}, folder={str(tmp_path)!r}).call()"

    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]) as server:
        try:
            pids = until(lambda: read_pids(tmp_path / "pids"))
        finally:
            server.kill()

    assert until(lambda: have_ended(pids))
