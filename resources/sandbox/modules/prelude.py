# This precedes the builder's code in the same module, so its private names begin with `_dw_`.
# It is parsed for every step: keep it short.
import json as _dw_json

_dw_type = type


def _dw_dumps(value):
    try:
        return _dw_json.dumps(value, allow_nan=False, ensure_ascii=False)
    except TypeError:
        import _dagwright

        return _dw_json.dumps(value, allow_nan=False, ensure_ascii=False, default=_dagwright.to_plain)


def call_tool(name, input=None):
    return _dw_call("call_tool", _dw_dumps({"name": name, "input": {} if input is None else input}))


def run_workflow(name, input=None):
    return _dw_call("run_workflow", _dw_dumps({"name": name, "input": {} if input is None else input}))


def prompt(message, **options):
    return _dw_call("prompt", _dw_dumps({"message": message, **options}))


def ask(question, outcomes, **options):
    return _dw_call("ask", _dw_dumps({"question": question, "outcomes": outcomes, **options}))


def sleep(seconds):
    return _dw_call("sleep", _dw_dumps({"seconds": seconds}))


def read_file(file, as_="text", **options):
    if as_ == "bytes":
        return _dw_call("read_bytes", _dw_dumps({"file": file, **options}))
    return _dw_call("read_file", _dw_dumps({"file": file, "as": as_, **options}))


def write_file(name, value, **options):
    if _dw_type(value).__name__ == "bytes":
        return _dw_call("write_bytes", f"{name}", value)
    return _dw_call("write_file", _dw_dumps({"name": name, "value": value, **options}))
