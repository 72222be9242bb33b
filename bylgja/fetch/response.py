"""An HTTP response: and the headers that steer a crawl."""

import re
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from urllib3 import HTTPHeaderDict

from bylgja.model.fetching import Validators
from bylgja.model.files import Spool

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^<"])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;,]*))')
_PRINTABLE = "".join(map(chr, range(0x20, 0x7F)))
_SENDABLE = re.compile(r"[\x20-\x7e\x80-\xff]{1,1000}")


@dataclass(frozen=True, slots=True)
class HttpResponse:
    """A complete response of any status. `body` is empty unless the request needed it."""

    status: int
    headers: HTTPHeaderDict
    body: bytes
    is_public: bool
    seconds: float
    spool: Spool | None = None

    @property
    def content_type(self) -> str:
        return next(reversed(self.headers.getlist("content-type")), "")

    @property
    def location(self) -> str | None:
        value = self._first("location")
        return _escape(value) if value.strip() else None

    @property
    def next_link(self) -> str | None:
        """The target of `Link: <…>; rel="next"`."""
        for target, parameters in _LINK.findall(", ".join(self.headers.getlist("link"))):
            for name, quoted, bare in _PARAMETER.findall(parameters):
                if name.lower() == "rel" and "next" in (quoted or bare).lower().strip("'").split():
                    return _escape(target.strip())
        return None

    @property
    def validators(self) -> Validators:
        """The ETag and Last-Modified, each only if it is safe to send back in a header."""
        etag, last_modified = self._first("etag"), self._first("last-modified")
        return Validators(
            etag if _SENDABLE.fullmatch(etag) else None,
            last_modified if _SENDABLE.fullmatch(last_modified) else None,
        )

    def retry_after_seconds(self, now: float) -> float | None:
        return parse_retry_after(self._first("retry-after"), self._first("date"), now)

    def _first(self, name: str) -> str:
        return values[0] if (values := self.headers.getlist(name)) else ""


def parse_retry_after(text: str, date: str, now: float) -> float | None:
    """Return seconds, or None if the header is malformed. A time is by the server's `date`."""
    if _SECONDS.fullmatch(text := text.strip()):
        return float(text)
    until = _timestamp(text)
    return None if until is None else max(0, until - (_timestamp(date) or now))


def _timestamp(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _escape(url: str) -> str:
    """Percent-encode the bytes outside ASCII as they were sent, whatever their encoding."""
    return quote(url.encode("latin-1", "replace"), safe=_PRINTABLE)
