"""Turns the files attached to a request into content that the model can read.

Images and PDFs are sent as they are if the model accepts them. Mails, text files and Office files are sent as
text, and so is a PDF for any other model. Nothing is dropped silently: a file that cannot be read fails the
step, and a page that seems to be a scan gives a warning.
"""

import asyncio
import json
from collections.abc import Callable

from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles import ModelProfile

from agent_nodes.errors import StepError
from agent_nodes.files import (
    OFFICE_TYPES,
    WORKBOOK_SIGNATURES,
    File,
    Files,
    content_type_for,
    is_text,
    join_pages,
    media_type,
    scanned_pages,
)
from agent_nodes.limits import Limits
from agent_nodes.models import ModelRequest
from agent_nodes.text_encodings import decode_text
from resources.formats.converter import Converter
from resources.models.config import ModelConfig

PDF = "application/pdf"
MAIL = "message/rfc822"

Attached = dict[File, list[str | BinaryContent]]


async def read_attachments(
    request: ModelRequest,
    files: Files,
    converter: Converter,
    config: ModelConfig,
    profile: ModelProfile,
    limits: Limits,
    warn: Callable[[str], None],
) -> Attached:
    """Return the content of each attached file. `warn` is told of what the model will not see."""
    attached: Attached = {}
    for file in dict.fromkeys(file for message in request.messages for file in message.attachments):
        data = await files.read(file)
        kind, label = (
            _media_type_of(file, data),
            f"Attached file {json.dumps(file.name, ensure_ascii=False)}:",
        )
        if kind == PDF and _reads_pdf(config, profile):
            typed = await _form_values(converter, file, data, limits)
            attached[file] = [label, BinaryContent(data, media_type=kind), *([typed] if typed else [])]
        elif kind in (PDF, MAIL, *OFFICE_TYPES.values()) or data.startswith(WORKBOOK_SIGNATURES):
            pages = await converter.read_pages(file.model_copy(update={"content_type": kind}), data, limits)
            attached[file] = [f"{label}\n{join_pages(pages)}"]
            if numbers := scanned_pages(pages):
                warn(
                    f'The attachment "{file.name:.200}" has little or no text on page {numbers}, so the '
                    "model did not see all that is there. For scans, use a model that reads PDFs."
                )
        elif is_text(kind):
            text = await asyncio.to_thread(decode_text, data, file.content_type_header)
            attached[file] = [f"{label}\n{text}"]
        elif _reads_image(kind, profile):
            attached[file] = [label, BinaryContent(data, media_type=kind)]
        else:
            raise StepError(
                "unreadable_file",
                f'The file "{file.name:.200}" cannot be read: the model "{config.model}" takes no '
                f"{kind:.100}. Leave such files out with a filter.",
            )
    return attached


def _media_type_of(file: File, data: bytes) -> str:
    # A workflow can write a file value itself, so its type may not have been checked against the bytes.
    kind = media_type(content_type_for(data, file.name, file.content_type))
    return "image/jpeg" if kind == "image/jpg" else kind


def _reads_pdf(config: ModelConfig, profile: ModelProfile) -> bool:
    if config.reads_pdf is not None:
        return config.reads_pdf
    return (
        config.base_url is None
        and profile.get("supports_document_input", True)
        and PDF in profile.get("supported_document_media_types", {PDF})
    )


def _reads_image(kind: str, profile: ModelProfile) -> bool:
    return (
        kind.startswith("image/")
        and profile.get("supports_image_input", True)
        and kind in profile.get("supported_image_media_types", {kind})
    )


async def _form_values(converter: Converter, file: File, data: bytes, limits: Limits) -> str:
    try:
        return await converter.read_form_values(file, data, limits)
    except StepError as error:
        if error.code != "unreadable_file":
            raise
        # The model gets the PDF itself too, and may be able to read one that pypdf cannot.
        return ""
