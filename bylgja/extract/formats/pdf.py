"""Reads the text of a PDF file."""

import logging
from io import BytesIO

from bylgja.extract.errors import NoReaderError, ParseError
from bylgja.model.errors import MissingExtraError
from bylgja.model.records import Value
from bylgja.model.text import shorten

MOST_PAGES = 1000
MOST_CHARACTERS = 20_000_000

_TAIL_BYTES = 4096
# A pattern for "office" must find the word although the PDF prints "ffi" as one character.
_LIGATURES = dict(zip(range(0xFB00, 0xFB05), ("ff", "fi", "fl", "ffi", "ffl"), strict=True))


def read_pdf(raw: bytes) -> dict[str, Value]:
    """Return `text`, its `lines` that are not blank, and the text of its `pages`.

    Raises ParseError, whose message is meant to follow the file's name.
    """
    # pypdf would read the pages that are left of a file that has lost its end.
    if b"%%EOF" not in raw.rstrip(b"\0 \r\n")[-_TAIL_BYTES:]:
        raise ParseError("is cut short: it lacks the end of a PDF")
    pages = [_lines(text) for text in _page_texts(raw)]
    if not any(pages):
        raise ParseError("has no text. It may be a scan, whose pictures are not read")
    lines = [line for page in pages for line in page]
    return {"text": "\n".join(lines), "lines": [*lines], "pages": ["\n".join(p) for p in pages]}


def _lines(text: str) -> list[str]:
    lines = (" ".join(line.translate(_LIGATURES).split()) for line in text.splitlines())
    return list(filter(None, lines))


def _page_texts(raw: bytes) -> list[str]:
    try:
        from pypdf import PdfReader, errors
    except ImportError:
        raise NoReaderError(f"cannot be read. {MissingExtraError('pdf', 'A PDF')}") from None
    # It logs each flaw that it works around, which cron would send as mail.
    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages, texts, characters = PdfReader(BytesIO(raw)).pages, [], 0
        if len(pages) > MOST_PAGES:
            raise ParseError(f"has {len(pages):,} pages, and the limit is {MOST_PAGES:,}")
        for page in pages:
            texts.append(page.extract_text())
            if (characters := characters + len(texts[-1])) > MOST_CHARACTERS:
                raise ParseError(f"has more than the limit of {MOST_CHARACTERS:,} characters")
    except (ParseError, MemoryError):
        raise
    except errors.FileNotDecryptedError:
        raise ParseError("needs a password") from None
    except Exception as error:  # pypdf lets errors of every kind out of a damaged file.
        raise ParseError(f"is a PDF that cannot be read ({shorten(str(error), 120)})") from None
    return texts
