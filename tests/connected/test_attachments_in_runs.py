import asyncio

from agent_runtime.services.run_views import list_log
from resources.store.paging import Span
from tests.models.pdf import pdf
from tests.support.building import chain, node, prompt


def stored(home, data, name, content_type):
    return asyncio.run(home.app.files(home.key.organisation_id).put(data, name, content_type)).model_dump()


def test_the_model_reads_a_prompts_files_and_the_journal_holds_only_their_values(home, remote):
    files = [
        stored(home, pdf("Invoice 77"), "a.pdf", "application/pdf"),
        stored(home, b"Paid", "b", "text/plain"),
    ]
    remote.model = lambda _: "Done."

    run = home.start(chain(prompt("read", attachments="$.input")), files)

    assert run.finished().output == "Done."
    assert remote.turns[0]["messages"][0]["content"] == (
        'Attached file "a.pdf":\nInvoice 77\n\nAttached file "b":\nPaid\n\nread'
    )
    assert run.calls("read")[0].request["messages"] == [
        {"role": "user", "text": "read", "attachments": files}
    ]


def test_the_steps_log_names_the_pages_of_a_pdf_that_the_model_did_not_get(home, remote):
    file = stored(home, pdf("Contract", "", "Terms", ""), "a.pdf", "application/pdf")
    remote.model = lambda _: "Done."

    run = home.run(chain(prompt("read", attachments="$.input")), file)

    assert run.output == "Done."
    (line,) = list_log(home.app, home.key, run.id, Span(offset=0, limit=10), only_messages=True).items
    assert '"a.pdf" has little or no text on page 2, 4' in line.message


def test_an_agent_still_has_a_file_from_earlier_in_its_thread(home, remote):
    asking = node("ask", "agent", agent="clerk", message="Well?", attachments="$.input", thread="one")
    remote.model = lambda _: "Done."
    home.run(chain(asking, agents={"clerk": {}}), stored(home, b"Room 12", "note.txt", "text/plain"))

    home.run("flow", None)

    assert ["Room 12" in message["content"] for message in remote.turns[1]["messages"]] == [
        True,
        False,
        False,
    ]


def test_what_is_not_a_stored_file_fails_the_step(home, remote):
    home.publish(chain(prompt("read", attachments="$.input")))
    unknown = {"file": "0" * 64, "name": "a.pdf", "content_type": "application/pdf", "size": 1}

    assert [home.run("flow", given).error.code for given in ("a.pdf", unknown)] == [
        "type_mismatch",
        "missing_file",
    ]
    assert not remote.turns
