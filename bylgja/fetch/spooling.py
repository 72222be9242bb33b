"""Reads a response that is a data file, and writes a large one to disk as it arrives."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from bylgja.model.files import HEAD_BYTES, Spool


class SpoolError(Exception):
    """The download cannot be written to disk."""


def read_file(chunks: Iterator[bytes], max_bytes: int, folder: Path) -> tuple[bytes, Spool | None]:
    """Return a small body, or the start of a large one and its spool. Raises SpoolError.

    Reading stops just past `max_bytes`. The spool is in `folder` if that is writable, since the
    system's temporary folder is often kept in memory.
    """
    start = bytearray()
    while len(start) <= min(HEAD_BYTES, max_bytes):
        if (chunk := next(chunks, None)) is None:
            return bytes(start), None
        start += chunk
    head = bytes(start)
    with ExitStack() as unless_kept:
        place = folder if os.access(folder, os.W_OK) else None
        file = unless_kept.enter_context(TemporaryFile(dir=place, buffering=0))
        for chunk in chain([head], chunks):
            try:
                while chunk:
                    chunk = chunk[file.write(chunk) :]
            except OSError as error:
                raise SpoolError(f"the download cannot be written: {error.strerror}") from None
            if file.tell() > max_bytes:
                break
        unless_kept.pop_all()
    return head, Spool(file)
