"""Tells a data file from a page, and finds the files inside gzip and zip.

Packed data is read to its end once before any of it is used, so that a file that is damaged or
over the limit is refused as a whole.
"""

import codecs
import json
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from gzip import GzipFile
from io import SEEK_END, BytesIO
from typing import IO, cast
from zipfile import BadZipFile, ZipFile, ZipInfo

from bylgja.config.source import FileOptions
from bylgja.config.textfile import normalize_text
from bylgja.extract.decoding import decode
from bylgja.extract.errors import ParseError, TooLargeError
from bylgja.extract.jsondata import looks_like_json
from bylgja.model.compression import CHUNK_BYTES
from bylgja.model.fetching import Page
from bylgja.model.files import FileFormat, format_named
from bylgja.model.text import shorten

MOST_MEMBERS = 10_000

_GZIP, _ZIP, _PDF, _OLD_EXCEL = b"\x1f\x8b", b"PK\x03\x04", b"%PDF-", b"\xd0\xcf\x11\xe0"
_MARKUP = re.compile(r"\s*<(?:[?!]|(?:html|head|body|title|meta|script|div|h1|p|br|table)\b)", re.I)
_HEAD_BYTES = 1024
_LONGEST_FIRST_LINE = 10_000_000
_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, UnicodeError)

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True, slots=True)
class DataFile:
    """A response's body, or one member of it, unpacked."""

    open: Opener
    format: FileFormat
    size: int
    ends_line: bool  # Its last character is a line break.
    member: str | None = None

    @property
    def title(self) -> str:
        return "the file" if self.member is None else f"the member {shorten(self.member, 80)!r}"


def is_data_file(page: Page) -> bool:
    """Return whether a page that was expected to be JSON is a data file. JSON never is."""
    named = format_named(page.url, page.content_type)
    if not (named or page.body.startswith((_GZIP, _ZIP, _PDF))):
        return False
    try:
        with _opener(page)() as file:
            first, rest = file.readline(_LONGEST_FIRST_LINE), file.read(CHUNK_BYTES)
    except _DAMAGE:
        return bool(named)
    if not named:
        return first.startswith((_ZIP, _PDF))
    if not looks_like_json(decode((first + rest)[:CHUNK_BYTES])[0]):
        return True
    return named == "jsonl" and _starts_json_lines(first + rest)


def holds_rows(page: Page) -> bool:
    return is_data_file(page) and not page.body.lstrip().startswith(_PDF)


def data_files(page: Page, options: FileOptions, max_bytes: int) -> list[DataFile]:
    """Return the files that the page's body is or holds. Raises ParseError."""
    opener = _opener(page)
    with _refusing_damage():
        size, head, tail = _scan(opener, max_bytes)
        if head.startswith(_ZIP):
            with opener() as file, ZipFile(file) as archive:
                if "xl/workbook.xml" not in archive.namelist():
                    return list(_members(opener, _chosen(archive, options), options, max_bytes))
    if not size:
        raise ParseError("the file is empty")
    named = format_named(page.url, page.content_type)
    found = _format("the file", head, options.format or named)
    if options.member:
        raise ParseError(f"the file is {found}, not a zip, so it has no member {options.member!r}")
    return [DataFile(opener, found, size, _ends_line(tail))]


def _opener(page: Page) -> Opener:
    plain: Opener = page.spool.open if page.spool else partial(BytesIO, page.body)
    return partial(_Gunzipped.of, plain) if page.body.startswith(_GZIP) else plain


class _Gunzipped(GzipFile):
    """Closes the packed file too, which GzipFile leaves open."""

    @classmethod
    def of(cls, packed: Opener) -> IO[bytes]:
        return cast(IO[bytes], cls(fileobj=packed()))

    def close(self) -> None:
        packed = cast(IO[bytes] | None, self.fileobj)
        super().close()
        if packed:
            packed.close()


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ParseError(f"the file is cut short or damaged ({shorten(str(error), 120)})") from None


def _scan(opener: Opener, max_bytes: int) -> tuple[int, bytes, bytes]:
    """Return a file's size, its first bytes and its last bytes."""
    with opener() as file:
        head = tail = file.read(_HEAD_BYTES)
        while file.tell() <= max_bytes and (chunk := file.read(CHUNK_BYTES)):
            tail = tail[-8:] + chunk
        if file.tell() > max_bytes:
            raise _too_large(max_bytes)
        return file.seek(0, SEEK_END), head, tail


def _too_large(max_bytes: int) -> TooLargeError:
    return TooLargeError(f"the file unpacks to more than {max_bytes:,} bytes (request.max_bytes)")


def _ends_line(tail: bytes) -> bool:
    return tail.rstrip(b"\0\x1a").endswith((b"\n", b"\r"))


def _starts_json_lines(head: bytes) -> bool:
    """Return whether the first line is whole JSON, and more lines follow."""
    text = normalize_text(head.decode(json.detect_encoding(head), "replace"))
    first, _, rest = text.lstrip().partition("\n")
    try:
        json.loads(first, strict=False)
    except (ValueError, RecursionError):
        return False
    return bool(rest.strip())


def _format(title: str, head: bytes, named: str | None) -> FileFormat:
    """Return the format of a file. Its first bytes count for more than its name does."""
    if head.startswith(_OLD_EXCEL):
        raise ParseError(f"{title} is an old .xls workbook or has a password, so it cannot be read")
    if _MARKUP.match(text := decode(head.removeprefix(codecs.BOM_UTF8))[0]):
        raise ParseError(f"a web page came in place of {title}")
    if head.startswith(_ZIP) or head.lstrip().startswith(_PDF):
        return "xlsx" if head.startswith(_ZIP) else "pdf"
    if named in ("csv", "jsonl") or (named == "pdf" and _PDF in head):
        return cast(FileFormat, named)
    start = shorten(" ".join(text.split()), 60)
    if named:
        raise ParseError(f"{title} is not {named}; it starts {start!r}")
    raise ParseError(f'the format of {title} is not known; set "format". It starts {start!r}')


def _chosen(archive: ZipFile, options: FileOptions) -> list[ZipInfo]:
    if len(archive.infolist()) > MOST_MEMBERS:
        raise ParseError(f"the zip has more than the limit of {MOST_MEMBERS:,} members")
    files = [each for each in archive.infolist() if not (each.is_dir() or _is_hidden(each))]
    names = shorten(", ".join(each.filename for each in files), 300) or "nothing"
    if glob := options.member:
        if chosen := [each for each in files if matches_glob(each.filename, glob)]:
            return sorted(chosen, key=lambda each: each.filename)
        raise ParseError(f"no member of the zip matches {glob!r}. It holds: {names}")
    wanted = [options.format] if options.format else ["csv", "xlsx", "jsonl", "pdf"]
    chosen = [each for each in files if format_named(each.filename) in wanted] or files
    if len(chosen) != 1:
        raise ParseError(f'set "member" to the files to read from the zip. It holds: {names}')
    return chosen


def matches_glob(name: str, glob: str) -> bool:
    """Match in any letter case, with or without the name's folders."""
    name, glob = name.casefold(), glob.casefold()
    return any(each == glob or fnmatchcase(each, glob) for each in (name, name.split("/")[-1]))


def _is_hidden(member: ZipInfo) -> bool:
    """macOS adds a file such as `__MACOSX/._prices.csv` for each real one."""
    return member.filename.rpartition("/")[2].startswith(("._", ".DS_Store"))


def _members(
    opener: Opener, chosen: list[ZipInfo], options: FileOptions, max_bytes: int
) -> Iterator[DataFile]:
    # A member is never read past its stated size, so the stated sizes can be trusted.
    if sum(each.file_size for each in chosen) > max_bytes:
        raise _too_large(max_bytes)
    archive = ZipFile(opener())
    for each in chosen:
        title = f"the member {shorten(each.filename, 80)!r}"
        if each.flag_bits & 1:
            raise ParseError(f"{title} needs a password")
        open_member = partial(archive.open, each)
        size, head, tail = _scan(open_member, max_bytes)
        if size:
            found = _format(title, head, options.format or format_named(each.filename))
            yield DataFile(open_member, found, size, _ends_line(tail), each.filename)
