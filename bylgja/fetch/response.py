"""An HTTP response, and the headers that steer a crawl."""

import re
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from urllib3 import HTTPHeaderDict

from bylgja.model.fetching import Validators
from bylgja.model.files import Spool

_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
_QUOTAS = ("x-ratelimit", "x-rate-limit", "ratelimit")
_EARLIEST_UNIX_TIME = 1e9  # A smaller reset time is a number of seconds from now.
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

    @property
    def is_rate_limit(self) -> bool:
        """Whether the response refuses the request because too many were made.

        GitHub and others say that with a 403, which only its headers tell from a refusal for good.
        """
        if self.status == 403 and self.retry_after_seconds(0) is not None:
            return True
        return self.status == 429 or (self.status in (403, 503) and self._spent_quota is not None)

    def retry_after_seconds(self, now: float) -> float | None:
        """Return the wait that `Retry-After` asks for, or else the time until a quota resets."""
        asked = parse_retry_after(self._first("retry-after"), self._first("date"), now)
        if asked is not None or not (quota := self._spent_quota):
            return asked
        if not _SECONDS.fullmatch(text := self._first(f"{quota}-reset").strip()):
            return None
        if (reset := float(text)) < _EARLIEST_UNIX_TIME:
            return reset
        if reset > 1000 * _EARLIEST_UNIX_TIME:  # in milliseconds
            reset /= 1000
        return max(0, reset - (_timestamp(self._first("date")) or now))

    @property
    def _spent_quota(self) -> str | None:
        """The prefix of the rate-limit headers, if they say that no request is left."""
        spent = (each for each in _QUOTAS if self._first(f"{each}-remaining").strip() == "0")
        return next(spent, None)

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
