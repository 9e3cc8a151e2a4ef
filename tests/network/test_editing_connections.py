import asyncio

import pytest

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.connections import open_connection
from agent_runtime.services.connections import describe_connection, put_connection
from definitions.reader import Source

OAUTH2 = {"token_url": "https://auth.test/token", "client_id": "me", "refresh_token": "a-refresh-token"}
API = {"kind": "api", "base_url": "https://shop.test", "oauth2": OAUTH2}
MAILBOX = {
    "kind": "mailbox",
    "address": "me@shop.test",
    "password": "a-password",
    "smtp": {"host": "mail.test"},
}


def put(home, fields, **options):
    put_connection(home.app, home.key, "it", Source.of(fields), **options)
    return open_connection(home.app, home.key.organisation_id, "it")


def shown(home):
    described = describe_connection(home.app, home.key, "it")
    return {"kind": described.kind, **described.fields}


def test_an_edit_keeps_the_secrets_and_what_was_learned_with_them(home):
    asyncio.run(put(home, API).remember({"token": "rotated"}))

    edited = put(home, shown(home) | {"description": "The shop", "test_path": "/me"}, keep_secrets=True)

    assert edited.config.oauth2.refresh_token.get_secret_value() == "a-refresh-token"
    assert (edited.config.description, edited.recall()) == ("The shop", {"token": "rotated"})
    assert put(home, API | {"base_url": "https://other.test"}).recall() == {}


def test_a_kept_secret_does_not_follow_a_connection_to_another_address(home):
    for fields, change in [
        (API, {"base_url": "https://other.test"}),
        (API, {"oauth2": OAUTH2 | {"token_url": "https://other.test", "refresh_token": "**********"}}),
        (MAILBOX, {"smtp": {"host": "other.test"}}),
        (MAILBOX, {"smtp": {"host": "mail.test", "security": "none"}}),
        (MAILBOX, {"imap": {"host": "other.test"}}),
    ]:
        before = put(home, fields).config
        with pytest.raises(DagwrightError, match="has changed, so give the passwords and tokens again"):
            put(home, shown(home) | change, keep_secrets=True)
        assert open_connection(home.app, home.key.organisation_id, "it").config == before


def test_stars_with_nothing_stored_are_refused(home):
    with pytest.raises(DagwrightError, match="holds the stars"):
        put(home, MAILBOX | {"password": "**********"}, keep_secrets=True)
