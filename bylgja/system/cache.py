"""Cache files: a JSON value that is valid for as long as its key stays the same.

A cache only saves work. A file that is missing, damaged or out of date reads as None, and a
failure to write one is ignored. Every cron wake uses this module, so keep its imports light.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from bylgja import __version__
from bylgja.system.files import open_shared


def read(file: Path, key: str = "") -> Any:
    """Return the value that this version of bylgja wrote under `key`, or None."""
    with suppress(OSError, ValueError, TypeError):
        version, written_key, value = json.loads(file.read_bytes())
        if (version, written_key) == (__version__, key):
            return value
    return None


def write(file: Path, value: object, key: str = "") -> None:
    """Replace the file's value. Sets are written as sorted lists."""
    text = json.dumps([__version__, key, value], default=sorted)
    # Writing in place without fsync is fast, and a torn file is not valid JSON.
    flags = os.O_WRONLY | os.O_NOFOLLOW
    with suppress(OSError), os.fdopen(open_shared(file, flags), "wb") as opened:
        opened.write(text.encode())
        opened.truncate()


def discard(file: Path) -> None:
    with suppress(OSError):
        file.unlink()
