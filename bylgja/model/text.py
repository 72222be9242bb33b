"""Formats text for display, and makes text from sites and users safe to show."""

import re

# Control characters, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def one_line(text: str) -> str:
    """Escape every character that could start a new log line or control a terminal."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def count_of(number: int, noun: str) -> str:
    """Return a count with its noun, such as `1 record` or `5,000 records`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
