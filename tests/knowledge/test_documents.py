import json

import pytest

from agent_nodes.files import Page
from resources.knowledge.text import Analyser, split
from resources.store.maintenance import unused_files
from tests.access.site import ok
from tests.files.samples import paragraph, word
from tests.knowledge.bases import Base
from tests.models.pdf import pdf

on_both_databases = pytest.mark.databases("sqlite", "postgres")


@on_both_databases
def test_documents_are_found_with_their_pages_and_an_unreadable_one_blocks_no_other(base, database):
    broken = base.upload("broken.pdf", b"%PDF-1.7 and no more")
    base.upload("terms.pdf", pdf("Welcome to the shop.", "Refunds are paid within 14 days."))
    base.upload("hours.docx", word(paragraph("We open at nine on weekdays.")))
    base.add("公司.md", "# 退货\n\n我们在十四天内退款。")

    [refunds] = base.search("When is my refund paid?", limit=1)
    assert refunds.pop("score") > 0
    assert refunds == {"text": "Refunds are paid within 14 days.", "document": "terms.pdf", "page": 2}
    assert (base.find("opening"), base.find("怎么退款"), base.find("zebra")) == (
        ["hours.docx"],
        ["公司.md"],
        [],
    )
    assert (broken["status"], broken["error"]["code"]) == ("failed", "unreadable_file")
    totals = ok(base.client.get(base.path))
    assert [totals[each] for each in ("documents", "passages", "failed", "indexing")] == [4, 4, 1, 0]


@on_both_databases
def test_a_document_is_replaced_and_removed_by_name_and_not_indexed_again_if_unchanged(base, database):
    first = base.add("faq/café", "Parcels travel by train.")
    assert base.add("faq/cafe\u0301", "Parcels travel by train.")["run_id"] == first["run_id"]
    assert base.find("train") == ["faq/café"]

    base.add("faq/café", "Parcels travel by ship.")
    assert (base.find("train"), base.find("ship")) == ([], ["faq/café"])
    assert base.add("faq/café", " \n")["status"] == "failed"
    assert base.find("ship") == ["faq/café"]

    assert base.client.delete(f"{base.path}/documents/faq/café").status_code == 204
    assert (base.find("ship"), base.documents()) == ([], {})


def test_a_new_language_indexes_the_documents_again_from_files_that_pruning_keeps(base, home):
    file = base.add("a", "Die Häuser sind alt.")["file"]
    assert base.find("Hauses") == []

    base.put(language="de")
    base.add("a", "Die Häuser sind alt.")

    assert base.find("Hauses") == ["a"]
    with home.app.store.read() as db:
        assert file["file"] not in str(unused_files(db, float("inf"), lambda: True))


@pytest.mark.parametrize(
    ("language", "text", "query"),
    [
        ("en", "She was running", "runs"),
        ("de", "in den Häusern", "Haus"),
        ("ru", "с новыми книгами", "книга"),
        ("fr", "un café", "CAFE"),
        ("th", "ฉันชอบกินข้าวผัดมาก", "ข้าวผัด"),
        ("ja", "東京タワーへ行きます", "タワー"),
        ("ko", "환불은 가능합니다", "환불"),
        ("zh", "我们可以退\n款", "退款"),
        ("hi", "यह किताब है", "किताब"),
        ("en", "of\ufb01ce man\u00adager", "office manager"),
    ],
)
def test_a_query_shares_its_terms_with_text_that_has_it_in_another_form(language, text, query):
    analyser = Analyser(language)

    assert set() < analyser.count_terms(query).keys() <= analyser.count_terms(text).keys()
    assert not analyser.count_terms("zebra").keys() & analyser.count_terms(text).keys()


def test_splitting_loses_no_sentence_and_leaves_no_heading_alone():
    sentences = [f"This is sentence {number}." for number in range(200)]

    passages = split("a.md", [Page(text=f"# Title\n\n## Part\n\n{' '.join(sentences)}")], "en")

    assert all(any(sentence in each.text for each in passages) for sentence in sentences)
    assert all("sentence" in each.text and len(each.text) < 1_100 for each in passages)


def test_bad_requests_say_what_is_wrong(base):
    client, documents = base.client, f"{base.path}/documents"
    replies = {
        'Did you mean "docs"': client.post("/api/knowledge/doc/search", json={"query": "x"}),
        "language": client.put(base.path, json={"language": "German"}),
        'no model "small"': client.put(base.path, json={"embedding_model": "small"}),
        'a "name" and a "text"': client.post(documents, json={"text": "Nameless"}),
        "on one line": client.post(documents, json={"name": "a\nb", "text": "x"}),
        'no document "gone"': client.delete(f"{documents}/gone"),
    }

    for words, reply in replies.items():
        assert 400 <= reply.status_code < 500
        assert words in reply.json()["error"]["message"]
    assert base.search('" OR * NEAR( \0') == base.search("") == []


def test_a_base_is_its_organisations_alone_and_a_keys_policy_limits_it(site, base):
    base.add("salaries", "Salaries are secret.")
    other = Base(site.organisation("acme"))
    other.add("salaries", "Salaries are public.")
    limited = site.key("uploader", capabilities=["library"], policy={"knowledge": ["faq"], "workflows": []})

    assert [each["text"] for each in other.search("salaries")] == ["Salaries are public."]
    assert Base(limited, "faq").add("a", "Hello")["status"] == "ready"
    assert [each["name"] for each in ok(limited.get("/api/knowledge"))["items"]] == ["faq"]
    assert limited.post(f"{base.path}/search", json={"query": "salaries"}).status_code == 403
    assert limited.get(f"{base.path}/documents").status_code == 403
    assert ok(site.operator.get("/api/workflows"))["items"] == []

    assert base.client.delete(base.path).status_code == 204
    assert Base(site.operator).find("salaries") == []


def test_commands_index_a_folder_and_a_backup_keeps_it(dagwright, tmp_path):
    (folder := tmp_path / "papers" / "hr").mkdir(parents=True)
    (folder / "leave.txt").write_text("Leave is thirty days.")
    (folder / ".DS_Store").write_bytes(b"\0\1")
    (folder / "broken.pdf").write_bytes(b"%PDF-")
    dagwright("knowledge", "put", "docs")

    added = dagwright("knowledge", "add", "docs", str(folder.parent))
    dagwright("backup", str(tmp_path / "backup.zip"), "--with-key")
    dagwright.env["DAGWRIGHT_HOME"] = str(tmp_path / "restored")
    dagwright("restore", str(tmp_path / "backup.zip"))

    assert (added.returncode, "1 of 2 documents" in added.stderr) == (1, True)
    found = json.loads(dagwright("knowledge", "search", "docs", "days", "--json").stdout)
    assert [each["document"] for each in found["items"]] == ["hr/leave.txt"]
