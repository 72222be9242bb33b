"""A request, the four things that can come of it, and what fetching needs from other layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

# A `listing` or `detail` may be rendered in a browser; a `file` (sitemap, feed) never is.
Purpose = Literal["listing", "detail", "file"]


@dataclass(frozen=True, slots=True)
class Validators:
    """What makes a later request conditional."""

    etag: str | None = None
    last_modified: str | None = None


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    purpose: Purpose = "detail"
    method: str = "GET"
    body: str | None = None
    content_type: str | None = None
    validators: Validators = Validators()
    from_public: bool = False  # a page on a public address led here, so a private one is refused


@dataclass(frozen=True, slots=True)
class Page:
    """A whole, successful answer. `url` is the one after redirects; `body` is inflated."""

    url: str
    body: bytes
    content_type: str = ""
    validators: Validators = Validators()
    next_link: str | None = None  # the target of `Link: rel=next`, as written
    is_public: bool = False
    is_rendered: bool = False  # by a browser, so `body` is UTF-8 whatever the page declares
    is_unfinished: bool = False  # its endless list was not unfolded to the end


@dataclass(frozen=True, slots=True)
class NotModified:
    url: str


@dataclass(frozen=True, slots=True)
class Refused:
    """Bylgja itself would not ask."""

    url: str
    kind: Literal["robots", "offsite", "private_address", "scheme"]
    message: str


FailureKind = Literal[
    "unreachable",  # no connection, a 5xx, or a host that was given up on
    "timeout",
    "rate_limited",
    "blocked",  # 401, 403, 451
    "login_failed",
    "http_error",  # any other status
    "truncated",
    "too_large",
    "redirect",
    "browser",
    "stopped",  # the run ended first
]


@dataclass(frozen=True, slots=True)
class Failed:
    """The site was asked, with all retries, and gave no page."""

    url: str
    kind: FailureKind
    message: str
    status: int | None = None
    host_given_up: bool = False  # the run has left this host, so its other pages will fail alike

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)


Outcome = Page | NotModified | Refused | Failed


class PaceBook(Protocol):
    """Remembers each host's pace between runs, for every process of the workspace."""

    def update(
        self, host: str, change: Callable[[Mapping[str, float]], Mapping[str, float]]
    ) -> Mapping[str, float]:
        """Replace the host's figures (at first none) with `change` of them, and return those.

        Atomic across threads and processes.
        """


class PageReader(Protocol):
    """The little that fetching must understand of HTML. Safe to call from any thread."""

    def matches(self, page: Page, selector: str) -> bool:
        """Whether the CSS selector finds anything."""

    def login_request(self, page: Page, form: Mapping[str, str]) -> Request | None:
        """Submit the page's form that has these inputs, with its hidden ones; None if none has."""
