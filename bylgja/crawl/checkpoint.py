"""What a run leaves for the next: the pages that failed, and how far it came before a cut."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bylgja.crawl.digests import digest
from bylgja.crawl.job import Job
from bylgja.crawl.payloads import Payloads
from bylgja.crawl.visits import Visit
from bylgja.model import clock
from bylgja.model.extraction import Entry, Step
from bylgja.store.checkpoints import Leftover
from bylgja.store.store import Store

_MOST_BOOKMARKED = 1000
_BOOKMARK, _CAPPED_BOOKMARK, _BARE_ENDS = _NOT_FAILURES = ("bookmark", "capped", "bare ends")


@dataclass(frozen=True, slots=True)
class Bookmark:
    since: datetime  # a page tried since then has been reached
    steps: Sequence[Step]


class Leftovers:
    """Changes are kept in memory until `save`, which goes into the records' transaction."""

    def __init__(self, job: Job, store: Store, trusts: Callable[[str], bool]) -> None:
        source = job.source
        # A quick `-n 5` neither takes up nor loses the place of the runs that want everything.
        self._bookmark = _CAPPED_BOOKMARK if job.run_request.max_items else _BOOKMARK
        self._owner = f"{source.name}:library" if job.is_library else source.name
        self._store = store
        self.payloads = Payloads(source.secrets, trusts)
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
        return Bookmark(row.at, [self.payloads.step(s) for s in row.payload["steps"] if is_valid])

    def set_bookmark(self, bookmark: Bookmark | None) -> None:
        if bookmark is None:
            self._drop(self._bookmark)
            return
        steps = [self.payloads.of_step(step) for step in bookmark.steps[:_MOST_BOOKMARKED]]
        self._put(self._bookmark, bookmark.since, {"origins": self._origins, "steps": steps})

    def usual_bare_ends(self) -> set[int] | None:
        """The origins whose listings ended at an empty page when that cost no record."""
        row = self._rows.get(_BARE_ENDS)
        return set(row.payload["ends"]) if row and row.payload["origins"] == self._origins else None

    def set_usual_bare_ends(self, origins: set[int]) -> None:
        if origins != self.usual_bare_ends():
            self._put(_BARE_ENDS, clock.now(), {"origins": self._origins, "ends": sorted(origins)})

    def failed_steps(self) -> list[Step]:
        rows = (row.payload for row in self._rows.values() if "step" in row.payload)
        return [self.payloads.step(row["step"]) for row in rows if row["origins"] == self._origins]

    def failed_entries(self) -> list[Entry]:
        rows = sorted((r for r in self._rows.values() if "entry" in r.payload), key=lambda r: r.at)
        return [self.payloads.entry(row.payload["entry"]) for row in rows]

    def failed_at(self, visit: Visit) -> datetime | None:
        row = self._rows.get(_visit_name(visit)) if self._has_failures else None
        return row.at if row else None

    def fail(self, failed: Visit | Step) -> None:
        if isinstance(failed, Step):
            payload = {"origins": self._origins, "step": self.payloads.of_step(failed)}
            self._put(self._step_name(failed), clock.now(), payload)
        elif failed.entry.link and not failed.entry.is_whole:
            payload = {"entry": self.payloads.of_entry(failed.entry)}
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
        return digest(self.payloads.of_step(step)["request"][:3])


def _visit_name(visit: Visit) -> str:
    return digest([visit.link, visit.key])
