"""Reading the server's refusals."""

AS_BROWSER = {"Accept": "text/html"}


def refusal(reply):
    """Return the status and the code, having checked that the error has the one shape."""
    error = reply.json()["error"]
    assert set(error) == {"code", "message", "problems"}
    assert error["message"]
    assert all({"code", "message", "node", "field"} <= set(problem) for problem in error["problems"])
    return reply.status_code, error["code"]


def message(reply):
    return reply.json()["error"]["message"]
