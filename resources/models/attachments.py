"""Turns the files of a request into what a model can read: images and PDFs as such, the rest as text."""

import asyncio
import json
import mimetypes
from email.message import Message as Headers
from io import BytesIO

from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles import ModelProfile

from agent_nodes.errors import StepError
from agent_nodes.files import BINARY, File, Files, is_text, media_type
from agent_nodes.limits import Limits
from agent_nodes.messages import ModelRequest
from resources.models.config import ModelConfig

PDF = "application/pdf"

Attached = dict[File, list[str | BinaryContent]]


async def read_attachments(
    request: ModelRequest, files: Files, config: ModelConfig, profile: ModelProfile, limits: Limits
) -> Attached:
    attached: Attached = {}
    for file in dict.fromkeys(file for message in request.messages for file in message.attachments):
        kind, data = _kind(file), await files.read(file)
        label = f"Attached file {json.dumps(file.name, ensure_ascii=False)}:"
        if is_text(kind):
            attached[file] = [f"{label}\n{_decoded(file, data)}"]
        elif kind == PDF and not _reads_pdf(config, profile):
            attached[file] = [f"{label}\n{await asyncio.to_thread(_pdf_text, file, data, limits)}"]
        elif kind == PDF or _reads_image(kind, profile):
            attached[file] = [label, BinaryContent(data, media_type=kind)]
        else:
            raise _unreadable(
                file, f'the model "{config.model}" takes no {kind:.100}. Leave such files out with a filter'
            )
    return attached


def _kind(file: File) -> str:
    # Many mail programs and scanners call every attachment this.
    if (declared := media_type(file.content_type)) in ("", BINARY):
        return mimetypes.guess_type(file.name)[0] or BINARY
    return "image/jpeg" if declared == "image/jpg" else declared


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


def _decoded(file: File, data: bytes) -> str:
    headers = Headers()
    headers["Content-Type"] = file.content_type
    try:
        return data.decode(headers.get_content_charset("utf-8"), errors="replace")
    except (LookupError, ValueError):
        raise _unreadable(file, "the charset in its content type is not a text encoding") from None


def _pdf_text(file: File, data: bytes, limits: Limits) -> str:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    pages, length = [], 0
    try:
        for page in PdfReader(BytesIO(data)).pages:
            pages.append(page.extract_text())
            if (length := length + len(pages[-1])) > limits.max_value_bytes:
                break
    except FileNotDecryptedError:
        raise _unreadable(file, "the PDF is locked with a password") from None
    except Exception as error:  # pypdf raises anything at all for a damaged file.
        raise _unreadable(file, f"it is not a PDF, or is damaged ({error!s:.200})") from None
    if length > limits.max_value_bytes:
        raise limits.exceeded("max_value_bytes", f'The text of "{file.name:.200}" is too long')
    if not (text := "\n\n".join(pages).strip()):
        raise _unreadable(file, "the PDF holds no text, as a scan does not. Use a model that reads PDFs")
    # A font's own table can give half a surrogate pair, which no request could carry.
    return text.encode(errors="replace").decode()


def _unreadable(file: File, why: str) -> StepError:
    return StepError("unreadable_file", f'The attachment "{file.name:.200}" cannot be read: {why}.')
