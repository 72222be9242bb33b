"""A request, its four possible outcomes, and what fetching needs from other packages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from bylgja.model.files import FileRule, Spool

# A `listing` or `detail` may be rendered in a browser; a `sitemap` or other `file` never is.
Purpose = Literal["listing", "detail", "file", "sitemap"]

# What a site answers for a page number past the last one.
END_STATUSES = (400, 404, 410)


@dataclass(frozen=True, slots=True)
class Validators:
    """The ETag and Last-Modified of a response, which make a later request conditional."""

    etag: str | None = None
    last_modified: str | None = None
    # In a request, the URL that gave them, in its stored form. They are sent to no other. If it is
    # not known, they go to the requested URL, with any scheme and with or without a final slash.
    url: str | None = None


@dataclass(frozen=True, slots=True)
class BrowserStep:
    """One element of a source's `steps`."""

    action: Literal["fill", "select", "click", "wait"]
    selector: str
    value: str | None = None
    optional: bool = False


@dataclass(frozen=True, slots=True)
class Interaction:
    """What the browser does on a page before it is read: the steps, and then the clicks on Next.

    Beside the URL, it is all that is needed to come to that page again in a later run.
    """

    steps: tuple[BrowserStep, ...] = ()
    next_selector: str | None = None
    clicks: int = 0

    @classmethod
    def from_json(cls, data: Mapping[str, Any] | None) -> "Interaction | None":
        """Read what `dataclasses.asdict` gives."""
        if data is None:
            return None
        return cls(**{**data, "steps": tuple(BrowserStep(**step) for step in data["steps"])})


@dataclass(frozen=True, slots=True)
class Request:
    url: str
    purpose: Purpose = "detail"
    method: str = "GET"
    body: str | None = None
    content_type: str | None = None
    validators: Validators = Validators()
    from_public: bool = False  # a page on a public address led here, so a private one is refused
    interaction: Interaction | None = None
    # The page whose form this submits. Some sites refuse a POST that does not name it.
    referrer: str | None = field(default=None, compare=False, repr=False)
    # Tests a redirect's target. If it is true, the target is not fetched and its Page has no body.
    stop_at: Callable[[str], bool] | None = field(default=None, compare=False, repr=False)
    file_rule: FileRule | None = None  # A data file has limits of its own, and may be spooled.
    # Those of a `follow` level or a further page. They go only where `request.headers` do.
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    @property
    def clicks(self) -> int:
        """How often the browser clicks Next to come to the page."""
        return self.interaction.clicks if self.interaction else 0


@dataclass(frozen=True, slots=True)
class Page:
    """A complete, successful response, with its final URL and its decompressed body."""

    url: str
    body: bytes
    content_type: str = ""
    validators: Validators = Validators()
    next_link: str | None = None  # the target of `Link: rel=next`, as written
    is_public: bool = False  # it came from an address on the public internet
    is_rendered: bool = False  # by a browser, so `body` is UTF-8 whatever the page declares
    is_unfinished: bool = False  # its endless list was not expanded to the end
    spool: Spool | None = None  # the whole of a large data file; `body` is then only its start
    status: int = 200


@dataclass(frozen=True, slots=True)
class NotModified:
    url: str


@dataclass(frozen=True, slots=True)
class Refused:
    """The request was not sent, because one of Bylgja's own rules forbids it."""

    url: str
    kind: Literal["robots", "offsite", "private_address", "scheme"]
    message: str
    target: str | None = field(default=None, compare=False)  # if a redirect led to what is refused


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
    "step",  # a step in the browser, or a click on Next, could not be done
    "stopped",  # the run ended first
]


@dataclass(frozen=True, slots=True)
class Failed:
    """The request gave no page, even after its retries."""

    url: str
    kind: FailureKind
    message: str
    status: int | None = None
    host_given_up: bool = False  # the run has given up on this host, so its other pages fail too

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)


Outcome = Page | NotModified | Refused | Failed


class PaceStore(Protocol):
    """Stores each host's pace between runs, for all the processes of a workspace."""

    def update(
        self, host: str, change: Callable[[Mapping[str, float]], Mapping[str, float]]
    ) -> Mapping[str, float]:
        """Pass the host's stored values to `change`, then store and return its result.

        A new host has no values. The update is atomic across threads and processes.
        """


class PageReader(Protocol):
    """The HTML queries that logins, refreshes and `auto` rendering need. Thread-safe."""

    def matches(self, page: Page, selector: str) -> bool:
        """Whether the CSS selector finds anything."""

    def refresh_target(self, page: Page) -> str | None:
        """Return the URL that the page refreshes to, if that is all that the page is for."""

    def login_request(self, page: Page, form: Mapping[str, str]) -> Request | None:
        """Return the request that submits the form with these inputs, or None if there is none.

        The request includes the form's hidden inputs.
        """
