"""Text from PDF and Word documents, which needs the `documents` extra."""

import importlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sarto.configs.errors import InputError
from sarto.corpus.readers import limits
from sarto.corpus.readers.findings import Notes, Unreadable
from sarto.corpus.readers.source import Source

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_FALLBACK = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback"
_MARKS = {f"{_WORD}tab": "\t", f"{_WORD}br": "\n", f"{_WORD}cr": "\n", f"{_WORD}noBreakHyphen": "-"}


def read_pages(source: Source, notes: Notes) -> str:
    """A document's whole text, so that one which fails halfway gives none."""
    is_pdf = source.format == "pdf"
    try:
        library = importlib.import_module("pypdf" if is_pdf else "docx")
    except ImportError:
        raise InputError(
            f"{source.path}: reading PDF and Word files needs more packages. Install `sarto[documents]`."
        ) from None
    pieces, size = [], 0
    try:
        for piece in _pdf_pages(library, source.path, notes) if is_pdf else _paragraphs(library, source.path):
            pieces.append(piece)
            size += len(piece)
            if size > limits.RECORD_CHARS:
                raise Unreadable(source.path, f"more than {limits.RECORD_CHARS:,} characters, the limit")
    except Unreadable:
        raise
    except Exception as error:  # Both libraries let through whatever their parsers raise.
        raise Unreadable(source.path, f"a damaged or protected {source.format.upper()} ({error})") from None
    text = "\n".join(pieces).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise Unreadable(
            source.path, "a PDF with no text, such as a scan. Run OCR on it" if is_pdf else "no text"
        )
    return text.encode(errors="replace").decode()  # A PDF's font can map a glyph to half a surrogate pair.


def _pdf_pages(pypdf: Any, path: Path, notes: Notes) -> Iterator[str]:
    logging.getLogger("pypdf").setLevel(logging.ERROR)  # It logs each flaw that it works around.
    blank, number = [], 0
    with path.open("rb") as file:
        for number, page in enumerate(pypdf.PdfReader(file).pages, start=1):
            if (text := page.extract_text()).strip():
                yield text.rstrip("\n")
            else:
                blank.append(number)
    if len(blank) < number:
        for page_number in blank:
            notes.warn(path, "no text, perhaps a scan.", f"page {page_number}")


def _paragraphs(docx: Any, path: Path) -> Iterator[str]:
    """python-docx's own list leaves out tables, text boxes, content controls and tracked insertions."""
    with path.open("rb") as file:
        body = docx.Document(file).element.body
    for paragraph in body.iter(f"{_WORD}p"):
        if next(paragraph.iterancestors(_FALLBACK), None) is None:
            yield "".join(
                (node.text or "") if node.tag == f"{_WORD}t" else _MARKS.get(node.tag, "")
                for run in paragraph.iter(f"{_WORD}r")
                if next(run.iterancestors(f"{_WORD}p", f"{_WORD}moveFrom")) is paragraph
                for node in run
            )
