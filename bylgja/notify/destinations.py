"""Sends alerts to their destinations through Apprise.

A destination's URL is a secret, so it is never shown. Apprise is slow to import, so it is imported
only when a `Sender` is made.
"""

import re
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import TYPE_CHECKING

from bylgja.config.workspace import Workspace
from bylgja.model.alerts import SETTING, AlertKind, Message
from bylgja.notify.fitting import fit_body, fit_line

if TYPE_CHECKING:
    from apprise import NotifyBase

_TIMEOUT_SECONDS = 45
# By default Apprise waits 4 seconds for a reply. A slower receiver would seem to fail, and would
# get the alert again on every retry.
_REPLY_SECONDS = 30.0
_TITLE_MARKUP = 16  # what Apprise reserves around a title that counts towards the body's limit
_SCHEME = re.compile(r"([a-z][a-z0-9]{0,19})://", re.IGNORECASE)
_SEPARATOR = re.compile(r"[,;]?\s+|,(?=[a-z][a-z0-9]*://)", re.IGNORECASE)
_STATUS = re.compile(r"\berror=([1-5][0-9]{2})\b")
_VERBATIM_SCHEME = re.compile(r"(json|xml|form|mailto)s?")
# Markup that chat services interpret even in plain text: a mention, or a link with a label.
_CHAT_MARKUP = re.compile(
    r"(?<![\w/.])@(?=\S)|@(?=(?:everyone|here|channel|all|room)\b|[*_])|\](?=\()"
    r"|<(?=[!#]|users/|at\b|\w+:)",
    re.IGNORECASE,
)
# These read plain text as Markdown, and Apprise does not escape it for them.
_MARKDOWN_SERVICES = ("Discord", "Guilded", "Mattermost")
_URL_OR_MARKDOWN = re.compile(
    r"(https?://[^\s*`|]+)|[\\*`~|]|(?<![^\W_])_|_(?![^\W_])|^[#>-]", re.MULTILINE
)
_TYPES: dict[AlertKind, str] = {"trouble": "failure", "reminder": "failure", "recovery": "success"}


@dataclass(frozen=True, slots=True)
class Destination:
    number: int
    url: str = field(repr=False)
    label: str | None = None  # for one from a `notify` list: its variable, or its place
    error: str | None = None  # why its URL is not known

    @property
    def scheme(self) -> str | None:
        match = _SCHEME.match(self.url)
        return match[1].lower() if match else None

    @property
    def name(self) -> str:
        """The name shown to users. It omits the host, which for many services is the token."""
        label = self.label or f"URL {self.number}"
        return label + (f" ({self.scheme}://…)" if self.scheme else "")

    @property
    def key(self) -> str:
        """A stable id for recording deliveries, which does not depend on the order of the URLs."""
        return blake2b((self.url or self.name).encode(errors="replace"), digest_size=8).hexdigest()


class Sender:
    """Sends messages to one destination. Its error messages never include the URL."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self._service = _service_for(destination.url) if destination.url else None
        self._is_verbatim = bool(_VERBATIM_SCHEME.fullmatch(destination.scheme or ""))
        self._is_fitted = not (self._is_verbatim or re.search(r"[?&]overflow=", destination.url))

    @property
    def fault(self) -> str | None:
        """The reason why the URL is unusable, or None if Apprise accepts it."""
        if self._service is not None:
            return None
        if self.destination.error:
            return self.destination.error
        scheme = self.destination.scheme
        if scheme in ("http", "https"):
            webhook = "jsons" if scheme == "https" else "json"
            return f"is not a service that Apprise knows. For a webhook, begin it with {webhook}://"
        return (
            "is not a URL that Apprise can use. Write one such as jsons://host/path or "
            "mailtos://user:password@host, with a space between two URLs"
        )

    def send(self, message: Message) -> str | None:
        """Send the message. Return None if it arrived, or else the reason why it did not."""
        from apprise import Apprise, NotifyFormat, OverflowMode

        if self._service is None:
            return self.fault
        title, body = message.title, message.body
        if not self._is_verbatim:
            body = _CHAT_MARKUP.sub("\\g<0>\u200b", body)
        is_unescaped = self._service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
        if is_unescaped and str(self._service.service_name) in _MARKDOWN_SERVICES:
            body = _URL_OR_MARKDOWN.sub(lambda match: match[1] or f"\\{match[0]}", body)
        if self._is_fitted:
            title, body = _fitted(self._service, title, body)
            # A service's own dialect of markup may still lengthen it.
            self._service.overflow_mode = OverflowMode.TRUNCATE
        with Apprise(self._service).notify(
            body,
            title,
            notify_type=_TYPES.get(message.kind, "info"),
            body_format="text",
            timeout=_TIMEOUT_SECONDS,
        ) as result:
            if result:
                return None
            if result.timeout_count:
                return "gave no answer in time"
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
        return f"answered HTTP {status[1]}" if status else "could not be reached, or refused it"


def destinations(workspace: Workspace) -> list[Destination]:
    """Return those of BYLGJA_ALERT_URLS."""
    urls = split_urls(workspace.setting(SETTING) or "")
    return [Destination(number, url) for number, url in enumerate(urls, 1)]


def split_urls(text: str) -> list[str]:
    return list(dict.fromkeys(filter(None, _SEPARATOR.split(text))))


def _fitted(service: "NotifyBase", title: str, body: str) -> tuple[str, str]:
    """Return the title and body within the limits that Apprise knows for the service."""
    from apprise import NotifyFormat
    from apprise.conversion import convert_between

    markup = service.resolve_format(NotifyFormat.TEXT)

    def size_of(text: str) -> int:
        """Count bytes, after escaping: some services do, and Apprise does not say which."""
        escaped = convert_between(NotifyFormat.TEXT, markup, text)  # type: ignore[no-untyped-call]
        return len(escaped.encode(errors="replace"))

    limit = service.body_maxlen
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        title = fit_line(title, limit // 2, size_of)
        limit -= size_of(title) + _TITLE_MARKUP
    if service.title_maxlen > 0:
        title = fit_line(title, service.title_maxlen, len)
    return title, fit_body(body, limit, size_of)


def _service_for(url: str) -> "NotifyBase | None":
    import logging

    from apprise import Apprise

    # Silence Apprise's log, because its lines quote the URL.
    logger = logging.getLogger("apprise")
    logger.propagate = False
    if not logger.handlers:
        logger.addHandler(logging.NullHandler())
    try:
        service = Apprise.instantiate(url)
    except Exception:  # some of its plugins raise on a malformed URL
        return None
    if service is None:
        return None
    if not re.search(r"[?&]rto=", url):
        service.socket_read_timeout = _REPLY_SECONDS
    return service
