"""Reads the headers of an answer that steer a crawl."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from bylgja.fetch.wire import Headers
from bylgja.model.fetching import Validators

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;,]*))')
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_SENDABLE = re.compile(r"[\x20-\x7e\x80-\xff]{1,1000}")


def location(headers: Headers) -> str | None:
    value = _first(headers, "location")
    return _escaped(value) if value.strip() else None


def next_link(headers: Headers) -> str | None:
    """The target of `Link: <…>; rel="next"`."""
    for target, parameters in _LINK.findall(", ".join(headers.getlist("link"))):
        for name, quoted, bare in _PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in (quoted or bare).lower().strip("'").split():
                return _escaped(target.strip())
    return None


def validators(headers: Headers) -> Validators:
    """Only those that can be sent back."""
    etag, last_modified = _first(headers, "etag"), _first(headers, "last-modified")
    return Validators(
        etag if _SENDABLE.fullmatch(etag) else None,
        last_modified if _SENDABLE.fullmatch(last_modified) else None,
    )


def retry_after_seconds(headers: Headers, now: float) -> float | None:
    """None if it is missing or malformed. A date is measured on the server's own clock."""
    text = _first(headers, "retry-after").strip()
    if _SECONDS.fullmatch(text):
        return float(text)
    until = _timestamp(text)
    return None if until is None else max(0, until - (_timestamp(_first(headers, "date")) or now))


def _first(headers: Headers, name: str) -> str:
    return values[0] if (values := headers.getlist(name)) else ""


def _timestamp(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _escaped(url: str) -> str:
    """Bytes outside ASCII are escaped as they came, whatever their encoding."""
    return quote(url.encode("latin-1", "replace"), safe=_PRINTABLE)
