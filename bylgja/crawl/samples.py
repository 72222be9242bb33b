"""Keeps a run's first good pages and first failing ones, for `preview --saved` and `repair`."""

import codecs
from collections import Counter
from dataclasses import replace

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.crawl.keys import digest
from bylgja.extract.decoding import decode, gunzip
from bylgja.extract.errors import ParseError
from bylgja.model import clock
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page, Request
from bylgja.model.records import Values
from bylgja.store.pages import MOST_BYTES, MOST_KEPT, Pages, Role, SavedPage

FAILED_A_RUN = 3
_FURTHER_A_PAGE = 16


def saved_name(request: Request, source: Source) -> str:
    """Return the name under which the answer to a further request is saved."""
    url, body = source.secrets.mask_url(request.url), source.secrets.mask(request.body or "")
    headers = [digest(source.secrets.mask(str(request.headers)))] if request.headers else []
    return " ".join([request.method, url, body, *headers]).strip()


def masked_body(page: Page, source: Source) -> bytes:
    """Return the page's body with no secret in it. Raises ParseError."""
    if not source.secrets.values:
        return page.body
    options = source.request
    body = gunzip(page.body, options.max_sitemap_bytes)  # the larger of the two limits
    text, _ = decode(body, page.content_type, "utf-8" if page.is_rendered else options.encoding)
    masked = source.secrets.mask(text)
    # The byte-order mark overrides whatever encoding the page declares.
    return body if masked == text else codecs.BOM_UTF8 + masked.encode(errors="replace")


class Samples:
    """No method raises. A saved page is replaced only by a newer one with the same role."""

    def __init__(self, workspace: Workspace, source: Source, run_id: str) -> None:
        self._pages = Pages(workspace, source.name)
        self._source = source
        self._secrets = source.secrets
        self._run_id = run_id
        self._room: dict[Role, int] = {**MOST_KEPT, "failed": FAILED_A_RUN}
        self._further: Counter[tuple[str, bool]] = Counter()

    def listing(self, step: Step, page: Page) -> None:
        """Save a listing page that showed items."""
        self._keep("listing", step, page)

    def good(self, entry: Entry, key: str, page: Page) -> None:
        """Save a detail page whose record was stored."""
        self._keep("good", entry, page, key)

    def failed(self, about: Step | Entry, page: Page) -> str | None:
        """Save a failing page. Return its path, or None if enough are saved or saving fails."""
        return self._keep("failed", about, page)

    def further(self, name: str, step: Step, page: Page, has_failed: bool) -> str | None:
        """Save one of the first answers for each of the config's `pages`. Return its path."""
        self._further[name, has_failed] += 1
        share = MOST_KEPT["further"] // len(self._source.pages)
        if self._further[name, has_failed] > (1 if has_failed else min(share - 1, _FURTHER_A_PAGE)):
            return None
        about = Entry(step.request.url, step.request.url, {}, is_whole=False)
        return self._keep("further", about, page, saved_name(step.request, self._source))

    def _keep(
        self, role: Role, about: Step | Entry, page: Page, key: str | None = None
    ) -> str | None:
        # A page that several items share has no body when the later ones are processed.
        if not self._room[role] or not page.body:
            return None
        if len(page.body) > MOST_BYTES and role != "failed":
            return None
        self._room[role] -= 1
        try:
            body = masked_body(page, self._source)
            is_cut = len(body) > MOST_BYTES
            if is_cut and role != "failed":
                return None
            page = replace(
                page,
                url=self._secrets.mask_url(page.url),
                body=body[:MOST_BYTES],
                next_link=page.next_link and self._secrets.mask_url(page.next_link),
            )
            about = self._masked(about)
            saved = SavedPage(role, page, about, self._run_id, clock.now(), key, is_cut)
            return str(self._pages.save(saved))
        except (OSError, ParseError):
            return None

    def _masked(self, about: Step | Entry) -> Step | Entry:
        mask_url = self._secrets.mask_url
        if isinstance(about, Step):
            request = replace(about.request, url=mask_url(about.request.url))
            return replace(about, request=request, meta=self._masked_values(about.meta))
        return replace(
            about,
            link=about.link and mask_url(about.link),
            page_url=mask_url(about.page_url),
            values=self._masked_values(about.values),
        )

    def _masked_values(self, values: Values) -> Values:
        return {name: self._secrets.mask_data(value) for name, value in values.items()}
