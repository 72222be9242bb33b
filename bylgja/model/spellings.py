"""Finds a secret in text, in the forms in which a server may send it back."""

import json
import re
from base64 import b64encode
from contextlib import suppress
from functools import cache, cached_property
from urllib.parse import unquote

_USER_AND_PASSWORD = re.compile(r"://([^/\s:@]*:[^/\s]+)@")
_BASE64_SIGNS = {"+": "+-", "/": "/_"}  # The second is that of the URL-safe alphabet.
_FEWEST_BYTES = 4  # Any fewer would match ordinary words.
_LINE_BREAK = r"(?:\r?\n|\\r\\n|\\n)?"


class Spellings:
    """The patterns for one secret. Each is compiled when a text first needs it."""

    def __init__(self, name: str, value: str) -> None:
        self.name = name
        self.value = value

    def mask_restorable(self, text: str) -> str:
        """Mask the forms that mean the same to a server as the value itself."""
        return self._mask(self._escaped, text)

    def mask(self, text: str) -> str:
        """Mask every form."""
        may_have_references = len(text) > len(self.value) and ("&" in text or "\\u" in text)
        text = self._mask(self._in_markup if may_have_references else self._escaped, text)
        if len(text) > self._fewest_bytes:
            for pattern in self._in_base64:
                text = self._mask(pattern, text)
        return text

    def _mask(self, pattern: re.Pattern[str], text: str) -> str:
        return f"${{{self.name}}}".join(pattern.split(text))

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        return re.compile("".join(map(_escapes, self.value)))

    @cached_property
    def _in_markup(self) -> re.Pattern[str]:
        return re.compile("".join(map(_references, self.value)))

    @cached_property
    def _in_base64(self) -> list[re.Pattern[str]]:
        return [re.compile(_base64(form, offset)) for form in self._as_bytes for offset in range(3)]

    @cached_property
    def _fewest_bytes(self) -> int:
        return min(map(len, self._as_bytes), default=0)

    @cached_property
    def _as_bytes(self) -> list[bytes]:
        # A password in a URL is decoded and taken out of the URL before it goes into Basic auth.
        texts = [self.value, *_USER_AND_PASSWORD.findall(self.value)]
        forms: dict[bytes, None] = {}
        for text in (*texts, *map(unquote, texts)):
            for encoding in ("utf-8", "latin-1"):
                with suppress(UnicodeError):
                    forms[text.encode(encoding)] = None
        return [form for form in forms if len(form) >= _FEWEST_BYTES]


def _escapes(character: str) -> str:
    """Return a pattern that matches the character and its URL, form and JSON escapes."""
    if character.isascii() and character.isalnum():
        return character
    escaped = "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
    ways = [escaped, escaped.lower(), json.dumps(character)[1:-1], character]
    ways += {" ": ["+"], "/": ["\\/"]}.get(character, [])
    return f"(?:{'|'.join(map(re.escape, dict.fromkeys(ways)))})"


@cache
def _references(character: str) -> str:
    """Like `_escapes`, but also for HTML's character references, even if escaped again."""
    from html.entities import html5

    code = ord(character)
    names = sorted((name for name, text in html5.items() if text == character), key=len)
    ways = "|".join([f"#0{{0,8}}{code};?", f"(?i:#x0{{0,8}}{code:x});?", *reversed(names)])
    reference = rf"(?:&|\\u0026)(?:amp;){{0,2}}(?:{ways})"
    return rf"(?:{reference}|\\u(?i:{code:04x})|{_escapes(character)})"


def _base64(data: bytes, offset: int) -> str:
    """Return a pattern for `data` in base64, when `offset` bytes of its group of three precede it.

    The characters at either end also depend on the neighbouring bytes, so they cannot be required.
    """
    start_bit, end_bit = 8 * offset, 8 * (offset + len(data))
    certain = b64encode(bytes(offset) + data).decode()[(start_bit + 5) // 6 : end_bit // 6]
    characters = (
        f"(?:{'|'.join(map(_references, _BASE64_SIGNS[each]))})" if each in _BASE64_SIGNS else each
        for each in certain
    )
    end = r"(?:[A-Za-z0-9+/_-]={0,2})?" if end_bit % 6 else ""
    return _LINE_BREAK.join(characters) + end
