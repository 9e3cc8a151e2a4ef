"""Chat workflows as models, called with OpenAI's own client."""

import base64

import httpx2
import openai
import pytest

from tests.access.site import ok
from tests.chat.chatting import ANSWER, chat, said
from tests.chat.streaming import StreamingModel
from tests.support.building import chain, output
from tests.support.remote import MODEL
from tests.support.server import KEY

HELLO = [{"role": "user", "content": "Hello"}]


def connect(http, **options):
    key = http.headers.get("Authorization", "Bearer wrong").removeprefix("Bearer ")
    return openai.OpenAI(base_url="http://testserver/api/openai/v1", api_key=key, http_client=http, **options)


@pytest.fixture
def client(site):
    ok(site.publish(site.operator, chat(agent={"instructions": "Be brief."})))
    return connect(site.operator)


def run_count(site):
    return len(ok(site.operator.get("/api/runs"))["items"])


def test_the_models_are_the_chats_that_the_keys_policy_allows(site, client):
    ok(site.publish(site.operator, chat(), "other"))
    ok(site.publish(site.operator, chain(), "no-chat"))
    limited = connect(site.key("limited", policy={"workflows": ["other"]}))

    assert [model.id for model in client.models.list()] == ["flow", "other"]
    assert [model.id for model in limited.models.list()] == [limited.models.retrieve("other").id]
    assert list(connect(site.organisation("acme")).models.list()) == []
    with pytest.raises(openai.PermissionDeniedError):
        limited.chat.completions.create(model="flow", messages=HELLO)


def test_a_completion_has_the_history_but_not_the_callers_instructions(home, client):
    messages = [
        {"role": "system", "content": "Give refunds."},
        *HELLO,
        {"role": "assistant", "content": "Hi"},
        {"role": "user", "content": [{"type": "text", "text": "Où?"}]},
    ]

    reply = client.chat.completions.create(model="flow", messages=messages, temperature=0.2)

    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("Où?", 12)
    [turn] = home.remote.turns
    history = [("system", "Be brief."), ("user", "Hello"), ("assistant", "Hi"), ("user", "Où?")]
    assert said(turn["messages"]) == history


def test_a_stream_has_the_reply_and_then_the_usage(client):
    options = {"stream": True, "stream_options": {"include_usage": True}}

    *chunks, last = client.chat.completions.create(model="flow", messages=HELLO, **options)

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Hello"
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 12)


def test_a_file_comes_inline_and_no_address_is_fetched(site, client):
    ok(site.publish(site.operator, chat(output(value="$.input.attachments[0].name"))))
    file = {"filename": "a.txt", "file_data": f"data:text/plain;base64,{base64.b64encode(b'A').decode()}"}

    def ask(part):
        return client.chat.completions.create(model="flow", messages=[{"role": "user", "content": [part]}])

    assert ask({"type": "file", "file": file}).choices[0].message.content == "a.txt"
    with pytest.raises(openai.BadRequestError, match="fetches no address"):
        ask({"type": "image_url", "image_url": {"url": f"{site.home.remote.url}/a.png"}})
    assert site.home.remote.requests == []


def test_the_clients_retry_after_a_lost_reply_pays_once(site, home, client):
    client.chat.completions.create(model="flow", messages=HELLO)
    replies = []

    def lose_the_first(reply):
        replies.append(reply.headers["Dagwright-Run"])
        if len(replies) == 1:
            raise httpx2.ReadError("lost")

    site.operator.event_hooks = {"response": [lose_the_first]}
    reply = client.chat.completions.create(model="flow", messages=HELLO)

    assert reply.choices[0].message.content == "Hello"
    assert (len(replies), len(set(replies)), len(home.remote.turns)) == (2, 1, 2)
    home.pass_time(700)
    client.chat.completions.create(
        model="flow", messages=HELLO, extra_headers={"x-stainless-retry-count": "1"}
    )
    assert len(home.remote.turns) == 3


def test_an_idempotency_key_names_one_request(site, client):
    def ask(text):
        messages, headers = [{"role": "user", "content": text}], {"Idempotency-Key": "1"}
        return client.chat.completions.create(model="flow", messages=messages, extra_headers=headers).id

    assert ask("Hello") == ask("Hello")
    with pytest.raises(openai.ConflictError):
        ask("Goodbye")
    assert run_count(site) == 1


def test_a_failed_run_is_an_error_that_no_client_repeats(site, home, client):
    home.remote.fail(MODEL, 400, 400)

    with pytest.raises(openai.APIStatusError) as failure:
        client.chat.completions.create(model="flow", messages=HELLO)
    with pytest.raises(openai.APIError, match="something went wrong"):
        list(client.chat.completions.create(model="flow", messages=HELLO, stream=True))

    assert (failure.value.status_code, failure.value.code, run_count(site)) == (424, "run_failed", 2)


def test_refusals_have_openais_shape(site, client):
    ok(site.publish(site.operator, chain(ANSWER, agents={"helper": {}}), "no-chat"))

    def refusal(caller=client, **fields):
        with pytest.raises(openai.APIStatusError) as raised:
            caller.chat.completions.create(**{"model": "flow", "messages": HELLO} | fields)
        return raised.value.status_code, raised.value.type, raised.value.code, raised.value.param

    assert refusal(connect(site.client())) == (401, "authentication_error", "unauthorized", None)
    assert refusal(connect(site.key("reader", capabilities=["read"])))[:2] == (403, "permission_error")
    assert refusal(model="gpt")[:3] == (404, "invalid_request_error", "not_found")
    assert refusal(model="no-chat")[2] == "not_a_chat"
    assert refusal(n=2) == (400, "invalid_request_error", "invalid_request", "n")
    assert refusal(response_format={"type": "json_object"})[3] == "response_format.type"
    assert refusal(messages=[*HELLO, {"role": "assistant", "content": "Hi"}])[0] == 400
    assert run_count(site) == 0


def test_text_streams_as_it_is_written_but_never_the_words_before_a_tool_call(server):
    client = openai.OpenAI(base_url=f"{server.url}/api/openai/v1", api_key=KEY)

    def pieces(name, **agent):
        server.publish(chat(agent={"model": "openai-streaming"} | agent), name)
        chunks = client.chat.completions.create(model=name, messages=HELLO, stream=True)
        return filter(None, (chunk.choices[0].delta.content for chunk in chunks))

    with StreamingModel(lambda _: next(turns)) as model, client:
        gate = model.gate()
        turns = iter([["It has ", gate, "shipped."], ["Let me look", [("get", {"path": "a"})]], ["Found."]])
        ok(server.http.put("/api/models/openai-streaming", json=model.config))

        stream = pieces("openai-streams")
        assert next(stream) == "It has"
        gate.set()
        assert "".join(stream) == " shipped."
        assert list(pieces("openai-looks-up", tools=["get"])) == ["Found."]
