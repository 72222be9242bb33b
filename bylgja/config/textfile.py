"""Reads the text files that people write, however their editor saved them."""

import codecs
import json
from pathlib import Path

from bylgja.model.errors import ConfigError, Problem

MOST_BYTES = 2_000_000


def read_text(path: Path) -> str:
    """Return the file's normalized text. Raise ConfigError if it is not Unicode text."""
    raw = _read_bytes(path).removeprefix(codecs.BOM_UTF8)
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw[: error.start].decode(encoding, "replace").count("\n") + 1
        raise file_error(
            path,
            f"the byte 0x{raw[error.start]:02X} is not valid {encoding.upper()}. "
            "Save the file as UTF-8.",
            f"line {line}",
        ) from None
    if "\0" in text:
        raise file_error(path, "holds NUL bytes, so it is not text. Save it as plain UTF-8 text.")
    return normalize_text(text)


def normalize_text(text: str) -> str:
    """Return `text` with `\\n` line ends and without a byte-order mark."""
    # DOS programs end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def file_error(path: Path, message: str, where: str = "") -> ConfigError:
    return ConfigError([Problem(path, where, message)])


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MOST_BYTES + 1)
    except OSError as error:
        advice = "its owner and mode" if isinstance(error, PermissionError) else "the path"
        raise file_error(path, f"cannot be read: {error.strerror}. Check {advice}.") from None
    if len(raw) > MOST_BYTES:
        raise file_error(path, f"is larger than the limit of {MOST_BYTES:,} bytes. Split it.")
    return raw
