"""The text of a file that is one document: a PDF, an office file, a web page or an e-mail. No link is followed."""

import email.policy
import importlib
from typing import Any

from streamhier.core.errors import InputError
from streamhier.reading.streams import plain_suffix
from streamhier.reading.values import BadRow, shown

_OFFICE = "application/vnd.openxmlformats-officedocument"
_MEDIA_TYPES = {
    ".pdf": "application/pdf",
    ".docx": f"{_OFFICE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE}.presentationml.presentation",
    ".odt": "application/vnd.oasis.opendocument.text",
}
_PAGES, _MAIL = (".html", ".htm", ".xhtml"), ".eml"
_WITHIN_A_LINE = [
    "a",
    "abbr",
    "b",
    "cite",
    "code",
    "em",
    "font",
    "i",
    "mark",
    "small",
    "span",
    "strong",
    "sub",
    "sup",
    "u",
]


def is_document(name: str) -> bool:
    return plain_suffix(name) in (*_MEDIA_TYPES, *_PAGES, _MAIL)


def document_text(name: str, data: bytes) -> str:
    """Raises BadRow if it has none, and InputError if the extra is lacking, which no skipping of rows would mend."""
    suffix = plain_suffix(name)
    if suffix in _MEDIA_TYPES:
        text = _extracted(name, data, _MEDIA_TYPES[suffix])
    else:
        text = _of_mail(name, data) if suffix == _MAIL else _of_page(name, data)
    if not text.strip():
        raise BadRow("the file has no text; if it is a scan, pass it through OCR first")
    return text.strip()


def _library(module: str, name: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f"{name}: this kind of file needs an extra; run: pip install 'streamhier[documents]'"
        ) from None


def _extracted(name: str, data: bytes, media_type: str) -> str:
    kreuzberg = _library("kreuzberg", name)
    # By default it would keep each text in a cache on the disk, and fetch models for OCR.
    plainly = kreuzberg.ExtractionConfig(use_cache=False, disable_ocr=True, enable_quality_processing=False)
    # A PDF's whole content repeats whatever looks like a table, and its pages do not.
    by_page = media_type == _MEDIA_TYPES[".pdf"]
    plainly.pages = kreuzberg.PageConfig(extract_pages=by_page)
    try:
        result = kreuzberg.extract_bytes_sync(data, media_type, plainly)
        return "\n".join(page["content"] for page in result.pages or ()) if by_page else str(result.content)
    except (kreuzberg.KreuzbergError, RuntimeError, ValueError, OSError) as error:
        cause = (
            "is locked by a password" if "password" in str(error).lower() else f"is damaged or locked ({shown(error)})"
        )
        raise BadRow(f"the file {cause}; open it, and save a plain copy") from None


def _of_page(name: str, page: bytes | str) -> str:
    soup = _library("bs4", name).BeautifulSoup(page, "html.parser")
    for tag in soup(_WITHIN_A_LINE):
        tag.unwrap()
    soup.smooth()
    return str(soup.get_text("\n", strip=True))


def _of_mail(name: str, data: bytes) -> str:
    """Its subject and its body, without addresses or attachments."""
    message: Any = email.message_from_bytes(data, policy=email.policy.default)
    body = message.get_body(("plain", "html"))
    try:
        text = "" if body is None else body.get_content()
    except LookupError as error:
        raise BadRow(f"the message cannot be decoded ({error}); save it again from a mail program") from None
    if body is not None and body.get_content_subtype() == "html":
        text = _of_page(name, text)
    return f"{message['subject'] or ''}\n{text}"
