"""The formats of data files, how a response names one, and a body that is kept on disk."""

import os
import weakref
from io import SEEK_CUR, SEEK_END, SEEK_SET, BufferedReader, RawIOBase
from typing import IO, Any, Literal

FileFormat = Literal["csv", "xlsx", "jsonl", "pdf"]
# Whether a request's answer is a data file: surely, or only if its type or its URL names one.
FileRule = Literal["surely", "if_named"]

HEAD_BYTES = 2**21  # A data file that is larger is kept on disk.
# The content types of the JSON pages that are made of a file's rows, and of a PDF's text.
ROWS_TYPE = "application/json; profile=rows"
DOCUMENT_TYPE = "application/json; profile=document"

_ENDINGS: dict[str, FileFormat | Literal["zip"]] = {
    "csv": "csv",
    "tsv": "csv",
    "xlsx": "xlsx",
    "xlsm": "xlsx",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "pdf": "pdf",
    "zip": "zip",
}
# The subtypes that are not also an ending, without any `x-`.
_SUBTYPES = {
    "comma-separated-values": "csv",
    "tab-separated-values": "csv",
    "vnd.ms-excel": "csv",  # Windows gives CSV files this type.
    "vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "jsonlines": "jsonl",
    "json-lines": "jsonl",
    "zip-compressed": "zip",
}


def format_named(url: str, content_type: str = "") -> FileFormat | Literal["zip"] | None:
    """Return the format that the content type names, or else the ending of the URL or file name."""
    subtype = content_type.partition(";")[0].partition("/")[2].strip().lower().removeprefix("x-")
    path = url.partition("#")[0].partition("?")[0].split("/", 3)[-1].lower().removesuffix(".gz")
    is_host = "://" in url and url.count("/") < 3
    ending = path.rpartition(".")[2] if "." in path and not is_host else ""
    return _ENDINGS.get(_SUBTYPES.get(subtype, subtype)) or _ENDINGS.get(ending)


class Spool:
    """A body that is too large for memory. Its file is closed when nothing refers to it."""

    def __init__(self, file: IO[bytes]) -> None:
        file.flush()
        self.descriptor = file.fileno()
        self.size = os.fstat(self.descriptor).st_size
        weakref.finalize(self, file.close)

    def open(self) -> IO[bytes]:
        """Return a reader of the whole body. It does not disturb any other reader."""
        return BufferedReader(_SpoolReader(self), 2**16)


class _SpoolReader(RawIOBase):
    """Keeps its own position, which copies of one file descriptor would share."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = os.preadv(self._spool.descriptor, [buffer], self._position)
        self._position += count
        return count

    def seek(self, offset: int, whence: int = SEEK_SET) -> int:
        start = {SEEK_SET: 0, SEEK_CUR: self._position, SEEK_END: self._spool.size}[whence]
        if start + offset < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = start + offset
        return self._position
