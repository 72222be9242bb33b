"""Keeps a copy of each further page, so that a 304 can stand for its download.

The copy is read exactly as the download would be. So a 304 is safe after an edit to the config,
and for a record that has not used the page before.
"""

import json
from dataclasses import replace

from bylgja.config.source import Source
from bylgja.crawl.conditions import can_vouch
from bylgja.crawl.keys import digest
from bylgja.crawl.samples import masked_body
from bylgja.extract.decoding import gunzip
from bylgja.extract.errors import ParseError
from bylgja.model import clock
from bylgja.model.fetching import Page, Request, Validators
from bylgja.store.cache import SourceCache

_PACKED = (b"PK", b"%PDF")  # A secret in one of these could not be seen.


class PageCopies:
    def __init__(self, source: Source, cache: SourceCache) -> None:
        self._source, self._cache = source, cache

    def load(self, request: Request) -> Page | None:
        """Return the copy, with the validators that ask whether it still holds."""
        found = None if self._cache.is_empty else self._cache.get(self._name(request))
        if found is None:
            return None
        head, _, body = found[1].partition(b"\n")
        note = json.loads(head)
        if len(body) > self._source.request.max_bytes:
            return None
        url = note["target"] or request.url
        validators = Validators(note["etag"], note["last_modified"], self._source.stored_url(url))
        return Page(url, body, note["content_type"], validators, is_public=note["is_public"])

    def keep(self, request: Request, page: Page) -> None:
        """Store a download in place of any earlier one, if a 304 could later stand for it."""
        target = None if page.url == request.url else page.url
        if page.is_rendered or not can_vouch(page.validators) or self._has_secret(page, target):
            self.drop(request)
            return
        note = {
            "target": target,
            "content_type": page.content_type,
            "etag": page.validators.etag,
            "last_modified": page.validators.last_modified,
            "is_public": page.is_public,
        }
        value = b"\n".join((json.dumps(note).encode(), page.body))
        self._cache.put([(self._name(request), clock.now(), value)])

    def drop(self, request: Request) -> None:
        if not self._cache.is_empty:
            self._cache.drop(self._name(request))

    def _has_secret(self, page: Page, target: str | None) -> bool:
        secrets = self._source.secrets
        if target and secrets.mask_url(target) != target:
            return True
        if not secrets.values:
            return False
        try:
            plain = replace(page, body=gunzip(page.body, self._source.request.max_bytes))
            return plain.body.startswith(_PACKED) or masked_body(plain, self._source) != plain.body
        except ParseError:
            return True

    def _name(self, request: Request) -> str:
        # Other headers or cookies may get another page from the same URL.
        options, secrets = self._source.request, self._source.secrets
        sent = secrets.mask(str([options.headers, options.cookies, *request.headers]))
        return digest(["page", secrets.mask_url(request.url), sent, self._source.render_mode])
