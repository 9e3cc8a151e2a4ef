from playwright.sync_api import expect

from tests.files.samples import paragraph, word
from tests.models.pdf import pdf


def test_documents_are_uploaded_searched_and_removed(page, name):
    files = {
        "terms.pdf": pdf("Welcome.", "Refunds are paid within 14 days."),
        "hours #1.docx": word(paragraph("We open at nine.")),
        "notes.md": b"# Refunds\n\n<script>alert(1)</script> is only text.",
        "broken.pdf": b"%PDF-1.7",
    }
    page.goto("/library/knowledge")
    page.get_by_role("button", name="New knowledge base").click()
    page.get_by_role("textbox", name="Name").fill(name)
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_text("No documents yet")).to_be_visible()

    page.locator("input[type=file]").set_input_files(
        [
            {"name": each, "mimeType": "application/octet-stream", "buffer": data}
            for each, data in files.items()
        ]
    )
    expect(page.get_by_text("Ready", exact=True)).to_have_count(3)
    expect(page.get_by_role("row", name="broken.pdf")).to_contain_text("Failed")
    page.get_by_role("searchbox", name="Question").fill("When is my refund paid?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("article").first).to_contain_text("terms.pdf, page 2")
    expect(page.get_by_role("article").last).to_contain_text("<script>alert(1)</script>")

    page.get_by_role("button", name="Remove hours #1.docx").click()
    page.get_by_role("button", name="Remove", exact=True).click()
    expect(page.get_by_text("Ready", exact=True)).to_have_count(2)
