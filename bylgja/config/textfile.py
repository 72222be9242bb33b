"""Reads the text files that people write, and saves an edit in the way that the file was saved."""

import json
import re
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from bylgja.model.errors import ConfigError, Problem
from bylgja.system.files import write_whole

MOST_BYTES = 2_000_000
FENCE_ADVICE = "remove the ``` lines around it."

_BOM = "\ufeff"
_DOS_END = "\x1a"  # DOS programs end a file with Ctrl-Z.


@dataclass(frozen=True, slots=True)
class TextFile:
    """A file's content as it was saved, with its byte-order mark and its line ends."""

    as_saved: str = field(default="", repr=False)
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path, most_bytes: int = MOST_BYTES) -> "TextFile":
        """Raise ConfigError if the file cannot be read, or is not Unicode text."""
        raw = read_bytes(path, most_bytes)
        # These names make the codec leave the mark in the text, so that it is written back.
        encoding = json.detect_encoding(raw).removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if raw[0] == 0xFF else "-be"
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError as error:
            line = normalize_text(raw[: error.start].decode(encoding, "replace")).count("\n") + 1
            raise file_error(
                path,
                f"the byte 0x{raw[error.start]:02X} is not valid {encoding.upper()}. "
                "Save the file as UTF-8.",
                f"line {line}",
            ) from None
        if "\0" in text:
            message = "holds NUL bytes, so it is not text. Save it as plain UTF-8 text."
            raise file_error(path, message)
        return cls(text, encoding)

    @property
    def text(self) -> str:
        return normalize_text(self.as_saved)

    def encode(self, text: str) -> bytes:
        """Return an edit of `self.text` as the file should hold it.

        A line that is unchanged keeps its bytes. Any other ends as the line before it does.
        """
        body = self.as_saved.lstrip(_BOM)
        start = self.as_saved[: len(self.as_saved) - len(body)]
        *pieces, old_last = re.split(r"(\r\n?|\n)", body.removesuffix(_DOS_END))
        saved: defaultdict[str, deque[tuple[str, str]]] = defaultdict(deque)
        for line, end in zip(pieces[::2], pieces[1::2], strict=True):
            saved[line.removeprefix(_BOM)].append((line, end))
        *lines, last = text.split("\n")
        parts, end = [start], pieces[1] if pieces else "\n"
        for line in lines:
            written, end = saved[line].popleft() if saved[line] else (line, end)
            parts += written, end
        parts.append(old_last if last == old_last.removeprefix(_BOM) else last)
        parts.append(_DOS_END if body.endswith(_DOS_END) else "")
        return "".join(parts).encode(self.encoding, "backslashreplace")


def read_text(path: Path, most_bytes: int = MOST_BYTES) -> str:
    """Return the file's normalized text. Raise ConfigError if it is not Unicode text."""
    return TextFile.read(path, most_bytes).text


def save_text(path: Path, text: str, new_file_mode: int | None = None) -> None:
    """Replace the file's normalized text, and keep its encoding, its mark and its line ends."""
    if path.exists():
        write_whole(path, TextFile.read(path).encode(text))
    else:
        write_whole(path, TextFile().encode(text), new_file_mode)


def normalize_text(text: str) -> str:
    """Return `text` with `\\n` line ends and without byte-order marks.

    A mark may start any line, because people join files.
    """
    text = text.lstrip(_BOM).removesuffix(_DOS_END).replace("\r\n", "\n").replace("\r", "\n")
    return text.replace(f"\n{_BOM}", "\n")


def is_code_fence(line: str) -> bool:
    """Return whether the line opens or closes a Markdown code block, as in a copied answer."""
    return re.fullmatch(r"`{3,} ?\w*", line.strip()) is not None


def file_error(path: Path, message: str, where: str = "") -> ConfigError:
    return ConfigError([Problem(path, where, message)])


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """Raise ConfigError if the file cannot be read, or is larger."""
    try:
        with path.open("rb") as file:
            raw = file.read(most_bytes + 1)
    except OSError as error:
        advice = "its owner and mode" if isinstance(error, PermissionError) else "the path"
        raise file_error(path, f"cannot be read: {error.strerror}. Check {advice}.") from None
    if len(raw) > most_bytes:
        raise file_error(path, f"is larger than the limit of {most_bytes:,} bytes. Split it.")
    return raw
