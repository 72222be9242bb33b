"""The one reader of files that people write, however their editor saved them."""

import codecs
from pathlib import Path

from bylgja.model.errors import ConfigError, Problem

MOST_BYTES = 2_000_000

# UTF-32 comes first, because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def read_text(path: Path) -> str:
    """The file's text, with `\\n` line ends and no byte-order mark. Raises ConfigError."""
    raw = _read_bytes(path)
    encoding = _encoding_of(raw)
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
    # DOS programs end a file with Ctrl-Z.
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if "\0" in text:
        raise file_error(path, "holds NUL bytes, so it is not text. Save it as plain UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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


def _encoding_of(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    # These files begin with an ASCII character, which UTF-16 pads with a zero byte.
    if len(raw) > 1 and raw[:2].count(0) == 1:
        return "utf-16-le" if raw[0] else "utf-16-be"
    return "utf-8"
