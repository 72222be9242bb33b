"""What a config is tried against: the site's pages and the source's stored records.

Each page is fetched once, as a crawl would fetch it. An error about a page ends with advice.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

from bylgja.authoring.analysis.elements import is_boilerplate
from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.job import Job
from bylgja.extract.blocks import looks_blocked
from bylgja.extract.document import Scope, parse_document
from bylgja.extract.errors import ParseError
from bylgja.extract.formats.packing import is_data_file
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import own_text, visible_text
from bylgja.extract.reader import HtmlReader
from bylgja.fetch import certificates
from bylgja.fetch.fetcher import Fetcher
from bylgja.model.fetching import Failed, Page, Refused, Request
from bylgja.model.files import ROWS_TYPE
from bylgja.model.library import LibraryUrl
from bylgja.model.records import Record, Values, is_filled
from bylgja.model.runs import Run, RunRequest
from bylgja.model.urls import canonical, host_of, without_fragment
from bylgja.store.store import open_store

BLOCKED = (
    "the site answered with a block page or a captcha. Try again later or at a lower "
    "request.rate_limit, or set the request.headers or request.cookies that it expects"
)
SCRIPT_BUILT = 'a script builds this page. Set "render_mode": "playwright" in the config'

_ADVICE = {
    "blocked": "The site refuses the crawler: check request.headers and request.login, or wait",
    "rate_limited": "Wait, and lower request.rate_limit",
    "robots": "Ask the site's owner, or use another URL",
    "offsite": "If that host is wanted, add it to request.allowed_domains",
    "step": 'Correct that step, or make it "optional": true',
    "login_failed": "Check request.login and its variables in .env",
}
_LITTLE_TEXT = 300
_MANY_PARAGRAPHS = 30
_UNSEEN = ("script", "style", "noscript", "title")
_MOUNTS = ("root", "app", "__next", "__nuxt", "svelte")
_WAITING = re.compile(r"\bloading\b|(?:enable|requires?|needs?) javascript", re.I)
_MOST_RECORDS = 20_000


@dataclass(frozen=True, slots=True)
class PageError:
    """Why a page could not be fetched or used."""

    url: str
    message: str  # ends with advice
    is_fatal: bool = False  # the site's other pages will fail too

    def __str__(self) -> str:
        return f"{self.url}: {self.message}."


class SiteClient:
    def __init__(self, source: Source, fetcher: Fetcher, copies: FileCopies) -> None:
        self._copies = copies
        self._source = source
        self._pages: dict[Request, Page | PageError] = {}
        self.fetcher = fetcher

    def get(self, request: Request) -> Page | PageError:
        if request not in self._pages:
            outcome = self._copies.fetch(self.fetcher.fetch, request)
            assert isinstance(outcome, Page | Failed | Refused)  # a 304 gives the copy
            self._pages[request] = outcome if isinstance(outcome, Page) else self._error(outcome)
        return self._pages[request]

    def detail(self, url: str, from_public: bool) -> Page | PageError:
        return self.get(Request(without_fragment(url), from_public=from_public))

    def has(self, url: str, from_public: bool) -> bool:
        """Return whether this detail page has been asked for already."""
        return Request(without_fragment(url), from_public=from_public) in self._pages

    def listing_scope(self, url: str, from_public: bool) -> Scope | None:
        """Return a listing page, or None if it cannot be fetched or parsed."""
        page = self.get(Request(without_fragment(url), "listing", from_public=from_public))
        return None if isinstance(page, PageError) else scope_of(page, self._source)

    def _error(self, outcome: Failed | Refused) -> PageError:
        advice = _ADVICE.get(outcome.kind, "Check that this URL opens from this machine")
        is_fatal = outcome.kind in ("rate_limited", "login_failed") or (
            isinstance(outcome, Failed) and outcome.host_given_up
        )
        url = self._source.secrets.mask_url(outcome.url)
        if certificates.advice_in(outcome.message):
            return PageError(url, outcome.message, is_fatal)
        return PageError(url, f"{outcome.message.rstrip('.')}. {advice}", is_fatal)


@contextmanager
def open_client(
    workspace: Workspace, source: Source, urls: Sequence[str] = ()
) -> Iterator[SiteClient]:
    """Yield a client that shares each host's rate limit with the workspace's crawls.

    Any of `urls` that are in the library are allowed and trusted, as in a library crawl.
    """
    with open_store(workspace, create=False) as store:
        held = [LibraryUrl(url) for url in store.library.held(urls)]
        run_request = RunRequest(source.name)
        trusted = Job(source, run_request, Run.begin(run_request, None), held).trusted_origins()
        hosts = {host_of(each.url) for each in held}
        reader = HtmlReader(source.request.encoding)
        with Fetcher(
            source, workspace, store.pace, reader, hosts, trusted_hosts=trusted
        ) as fetcher:
            yield SiteClient(source, fetcher, FileCopies(workspace, source))


def scope_of(page: Page, source: Source) -> Scope | None:
    """Parse a page. Return None if it cannot be parsed."""
    options = source.request
    has_paths = any(each.path for each in source.fields)
    is_file = page.content_type == ROWS_TYPE or (has_paths and is_data_file(page))
    try:
        document = parse_document(
            page, options.encoding, "json" if is_file else None, options.max_sitemap_bytes
        )
        return Scope.of(document)
    except ParseError:
        return None


def find_obstacle(page: Page, scope: Scope | None) -> str | None:
    """Return BLOCKED or SCRIPT_BUILT if either explains why a page lacks its content."""
    if scope and scope.document.format != "html":
        return None
    if looks_blocked(page):
        return BLOCKED
    return SCRIPT_BUILT if scope and not page.is_rendered and _is_script_built(scope) else None


def _is_script_built(scope: Scope) -> bool:
    root = scope.element
    if root is None or all("json" in each.get("type", "") for each in root.iter("script")):
        return False
    if len(root.findall(".//p")) > _MANY_PARAGRAPHS:
        return False
    text = visible_text(root)
    has_empty_mount = any(
        each.get("id") in _MOUNTS and len(visible_text(each)) < 30 for each in root.iter("div")
    )
    is_waiting = len(text) < 5 * _LITTLE_TEXT and bool(_WAITING.search(text))
    return has_empty_mount or is_waiting or (len(text) < _LITTLE_TEXT and not _has_content(root))


def _has_content(root: Element) -> bool:
    """Tell a small but complete page from one that waits for its scripts."""
    parts = (
        e for e in root.iter("*") if e.tag not in _UNSEEN and own_text(e) and not is_boilerplate(e)
    )
    return any(map(visible_text, root.iter("h1"))) or len(list(parts)) > 2


class StoredRecords:
    """The oldest _MOST_RECORDS records of a source, indexed by URL and by key."""

    def __init__(self, workspace: Workspace, source: Source) -> None:
        self._source = source
        self._key_names = source.key or source.field_names
        with open_store(workspace, create=False) as store:
            self.records = list(islice(store.records.scan(source.name), _MOST_RECORDS))
        self._by_url = {record.url: record for record in reversed(self.records)}
        self._sharing = Counter(record.url for record in self.records)
        self._by_key = {self._key(record.values): record for record in self.records}

    def url_of(self, link: str) -> str:
        """Return a link in the form in which it is stored."""
        return self._source.secrets.mask_url(canonical(link, self._source.ignore_params))

    def has(self, link: str) -> bool:
        return self.url_of(link) in self._by_url

    def at(self, link: str) -> Record | None:
        """Return the oldest record that has this link."""
        return self._by_url.get(self.url_of(link))

    def find(self, link: str | None, values: Values) -> Record | None:
        """Find a record by its link if no other record shares it, or else by its key."""
        url = self.url_of(link) if link else None
        if url and self._sharing[url] == 1:
            return self._by_url[url]
        has_key = any(is_filled(values.get(name)) for name in self._key_names)
        return self._by_key.get(self._key(values)) if has_key else None

    def _key(self, values: Values) -> str:
        return repr([values.get(name) for name in self._key_names])
