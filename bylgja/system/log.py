"""Writes the log files, with one line for each event."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from bylgja.model import clock
from bylgja.model.text import one_line
from bylgja.system.files import open_shared

_BARE = re.compile(r'[^\s"\\]+')


def log_line(event: str, details: Mapping[str, object]) -> str:
    """Return `TIME EVENT name=value …`. Nulls are left out, and no value can start a new line."""
    pairs = (f"{name}={_quoted(value)}" for name, value in details.items() if value is not None)
    return one_line(" ".join((clock.iso(clock.now()), event.upper(), *pairs)))


def append_line(file: Path, line: str) -> None:
    """Append a line, or raise OSError. The file is reopened each time to allow rotation."""
    descriptor = open_shared(file, os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, f"{line}\n".encode())
    finally:
        os.close(descriptor)


def log_if_possible(file: Path, event: str, details: Mapping[str, object]) -> None:
    """Append an event's line. A log that cannot be written must not stop the work."""
    with suppress(OSError):
        append_line(file, log_line(event, details))


def _quoted(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=False)
