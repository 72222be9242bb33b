"""What a run leaves for the next: the pages that failed, and how far it came before a cut."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote_plus

from bylgja.crawl.digests import digest
from bylgja.crawl.job import Job
from bylgja.crawl.visits import Visit
from bylgja.model import clock
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Request
from bylgja.store.leftovers import Leftover
from bylgja.store.store import Store

_MOST_BOOKMARKED = 1000
_BOOKMARK, _CAPPED_BOOKMARK = _NOT_FAILURES = ("bookmark", "capped")


@dataclass(frozen=True, slots=True)
class Bookmark:
    since: datetime  # a page tried since then has been reached
    steps: Sequence[Step]


class Leftovers:
    """Changes are kept in memory until `save`, which goes into the records' transaction."""

    def __init__(self, job: Job, store: Store, trusts: Callable[[str], bool]) -> None:
        self._source = source = job.source
        # A quick `-n 5` neither takes up nor loses the place of the runs that want everything.
        self._bookmark = _CAPPED_BOOKMARK if job.order.max_items else _BOOKMARK
        self._owner = f"{source.name}:library" if job.is_library else source.name
        self._store = store
        self._trusts = trusts
        self._rows = {row.name: row for row in store.leftovers.of(self._owner)}
        self._unmet = self._rows.keys() - _NOT_FAILURES
        self._changed: set[str] = set()
        self._origins = digest([source.origins, source.listing])

    @property
    def has_news(self) -> bool:
        return bool(self._changed)

    @property
    def _has_failures(self) -> bool:
        return any(name not in _NOT_FAILURES for name in self._rows)

    def bookmark(self) -> Bookmark | None:
        row = self._rows.get(self._bookmark)
        if row is None:
            return None
        is_valid = row.payload["origins"] == self._origins
        return Bookmark(row.at, [self._step(s) for s in row.payload["steps"] if is_valid])

    def set_bookmark(self, bookmark: Bookmark | None) -> None:
        if bookmark is None:
            self._drop(self._bookmark)
            return
        steps = [self._step_payload(step) for step in bookmark.steps[:_MOST_BOOKMARKED]]
        self._put(self._bookmark, bookmark.since, {"origins": self._origins, "steps": steps})

    def failed_steps(self) -> list[Step]:
        rows = (row.payload for row in self._rows.values() if "step" in row.payload)
        return [self._step(row["step"]) for row in rows if row["origins"] == self._origins]

    def failed_entries(self) -> list[Entry]:
        rows = sorted((r for r in self._rows.values() if "entry" in r.payload), key=lambda r: r.at)
        return [self._entry(row.payload["entry"]) for row in rows]

    def failed_at(self, visit: Visit) -> datetime | None:
        row = self._rows.get(_visit_name(visit)) if self._has_failures else None
        return row.at if row else None

    def fail(self, failed: Visit | Step) -> None:
        if isinstance(failed, Step):
            payload = {"origins": self._origins, "step": self._step_payload(failed)}
            self._put(self._step_name(failed), clock.now(), payload)
        elif failed.entry.link and not failed.entry.is_whole:
            payload = {"entry": self._entry_payload(failed.entry)}
            self._put(_visit_name(failed), clock.now(), payload)

    def clear(self, done: Visit | Step) -> None:
        if self._has_failures:
            self._drop(self._step_name(done) if isinstance(done, Step) else _visit_name(done))

    def forget_unlisted(self) -> None:
        """After a complete run: a failed page that it never met is no longer on the site."""
        for name in list(self._unmet):
            self._drop(name)

    def save(self) -> None:
        kept = [self._rows[name] for name in self._changed if name in self._rows]
        self._store.leftovers.replace(self._owner, self._changed, kept)
        self._changed = set()

    def _put(self, name: str, at: datetime, payload: dict[str, Any]) -> None:
        self._unmet.discard(name)
        if self._rows.get(name) != (row := Leftover(name, at, payload)):
            self._rows[name] = row
            self._changed.add(name)

    def _drop(self, name: str) -> None:
        self._unmet.discard(name)
        if self._rows.pop(name, None):
            self._changed.add(name)

    def _step_name(self, step: Step) -> str:
        return digest(self._step_payload(step)["request"][:3])

    def _step_payload(self, step: Step) -> dict[str, Any]:
        secrets, request = self._source.secrets, step.request
        return {
            "origin": step.origin,
            "number": step.number,
            "depth": step.depth,
            "meta": secrets.mask_data(dict(step.meta)),
            "is_promised": step.is_promised,
            "request": [
                secrets.mask_url(request.url),
                request.method,
                request.body and secrets.mask(request.body),
                request.content_type,
                request.purpose,
                request.from_public,
            ],
        }

    def _step(self, payload: dict[str, Any]) -> Step:
        url, method, body, content_type, purpose, from_public = payload["request"]
        if body and self._trusts(url):
            escape = _escape_in_json if "json" in (content_type or "") else quote_plus
            body = self._source.secrets.unmask(body, escape)
        request = Request(
            self.unmasked(url), purpose, method, body, content_type, from_public=from_public
        )
        return Step(**{**payload, "request": request})

    def _entry_payload(self, entry: Entry) -> dict[str, Any]:
        secrets = self._source.secrets
        return {
            "link": secrets.mask_url(entry.link or ""),
            "page_url": secrets.mask_url(entry.page_url),
            "values": secrets.mask_data(dict(entry.values)),
            "signal": entry.signal,
            "is_public": entry.is_public,
            "is_from_library": entry.is_from_library,
        }

    def _entry(self, payload: dict[str, Any]) -> Entry:
        urls = {name: self.unmasked(payload[name]) for name in ("link", "page_url")}
        return Entry(**{**payload, **urls, "is_whole": False})

    def unmasked(self, url: str) -> str:
        """A stored URL as it must be asked for."""
        return self._source.secrets.unmask(url) if self._trusts(url) else url


def _visit_name(visit: Visit) -> str:
    return digest([visit.link, visit.key])


def _escape_in_json(value: str) -> str:
    return json.dumps(value)[1:-1]
