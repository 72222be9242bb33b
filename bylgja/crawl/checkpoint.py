"""What a run leaves for the next one: the pages that failed, and the place where it stopped."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, NamedTuple
from urllib.parse import quote_plus

from bylgja.crawl.job import Job
from bylgja.crawl.keys import digest
from bylgja.crawl.tails import Outline
from bylgja.crawl.visits import Visit
from bylgja.model import clock
from bylgja.model.extraction import Entry, RequestInputs, Step
from bylgja.model.fetching import Interaction, Request
from bylgja.model.runs import Run
from bylgja.store.checkpoints import CheckpointRow
from bylgja.store.store import Store

_MOST_RESUMED_STEPS = 1000
_LARGEST_STORED_BODY = 50_000
_MOST_SHARED_TARGETS = 100
_MOST_LISTING_ENDS = 1000
_MOST_OUTLINES = 200
# The stored names of the rows that are not failed pages.
_NOT_FAILURES = (
    _RESUME := "bookmark",
    _CAPPED_RESUME := "capped",
    _USUALLY_EMPTY := "bare ends",
    _SHARED_TARGETS := "shared targets",
    _LISTING_ENDS := "listing ends",
    _FILE_ENDS := "file ends",
    _OUTLINES := "outlines",
)


@dataclass(frozen=True, slots=True)
class ResumePoint:
    since: datetime  # When the pass over the site began. Pages tried since then are taken last.
    steps: Sequence[Step]  # The listing pages that were not finished.

    @property
    def is_cut(self) -> bool:
        """Whether there may have been more pages than were stored."""
        return len(self.steps) >= _MOST_RESUMED_STEPS


class ListingEnd(NamedTuple):
    """Where a listing ended, and how."""

    pages: int  # Those that had items.
    page_size: int
    # The last page came again, it had a next link that leads nowhere, or neither.
    way: Literal["repeat", "placeholder", "plain"]


class FileEnd(NamedTuple):
    """How a CSV file ended when it was last read whole."""

    size: int
    ends_line: bool


class Checkpoint:
    """Changes stay in memory until `save`, which the writer calls in the records' transaction.

    No secret is stored. One is put back only into a request to a host that `trusts` accepts.
    """

    def __init__(self, job: Job, store: Store, trusts: Callable[[str], bool]) -> None:
        source = job.source
        self._store = store
        self._secrets = source.secrets
        self._trusts = trusts
        self._has_key_fields = bool(source.key)  # If not, a new link may yet get an old key.
        self._owner = f"{source.name}:library" if job.is_library else source.name
        self._rows = {row.name: row for row in store.checkpoints.of(self._owner)}
        self._unvisited = self._rows.keys() - _NOT_FAILURES
        self._changed: set[str] = set()
        self._origins = digest([source.origins, source.listing])
        self._picking_origins = {
            number
            for number, origin in enumerate(source.origins)
            if origin.follow and all(level.pick for level in origin.follow)
        }
        self._resumes = job.run_request.mode in ("full", "incremental")
        # A quick `-n 5` neither uses nor overwrites the resume point of the runs without a limit.
        self._resume_row = _CAPPED_RESUME if job.run_request.max_items else _RESUME
        self.resume_point = self._stored_resume_point()  # As it was when this run began.

    @property
    def is_dirty(self) -> bool:
        return bool(self._changed)

    def save(self) -> None:
        kept = [self._rows[name] for name in self._changed if name in self._rows]
        self._store.checkpoints.replace(self._owner, self._changed, kept)
        self._store.on_commit(self._changed.clear)  # After a rollback, they must be saved again.

    # Where to resume

    def set_resume_point(self, point: ResumePoint) -> None:
        if self._resumes:
            steps = [self._dump_step(_storable(step)) for step in point.steps[:_MOST_RESUMED_STEPS]]
            self._put(self._resume_row, point.since, {"origins": self._origins, "steps": steps})

    def end_pass(self, run: Run) -> None:
        """Drop the resume point after a run that was not interrupted, unless the run failed."""
        if not self._resumes:
            return
        if run.status == "failed" and self.resume_point:
            self.set_resume_point(self.resume_point)
        else:
            self._drop(self._resume_row)
        if run.complete:  # A failed page that this run never came to is no longer on the site.
            for name in list(self._unvisited):
                self._drop(name)

    def _stored_resume_point(self) -> ResumePoint | None:
        row = self._rows.get(self._resume_row)
        if row is None or not self._resumes:
            return None
        steps = row.payload["steps"] if row.payload["origins"] == self._origins else ()
        return ResumePoint(row.at, [self._load_step(step) for step in steps])

    # Listings that are usually empty

    def usually_empty_origins(self) -> set[int] | None:
        """Return the origins that had an empty listing page in a run that missed no record."""
        row = self._rows.get(_USUALLY_EMPTY)
        return set(row.payload["ends"]) if row and row.payload["origins"] == self._origins else None

    def set_usually_empty_origins(self, origins: set[int]) -> None:
        if origins != self.usually_empty_origins():
            payload = {"origins": self._origins, "ends": sorted(origins)}
            self._put(_USUALLY_EMPTY, clock.now(), payload)

    # How listings have ended

    def listing_ends(self) -> dict[str, ListingEnd]:
        """Return the last real end of each listing of several pages, by its `listing_name`."""
        row = self._rows.get(_LISTING_ENDS)
        return {name: ListingEnd(*end) for name, end in row.payload["ends"]} if row else {}

    def set_listing_ends(self, ends: Mapping[str, ListingEnd]) -> None:
        kept = [(name, end) for name, end in ends.items() if end.pages > 1][-_MOST_LISTING_ENDS:]
        if dict(kept) != self.listing_ends():
            self._put(_LISTING_ENDS, clock.now(), {"ends": kept})

    def outlines(self) -> dict[str, Outline]:
        """Return what each listing last held, by its `listing_name`."""
        row = self._rows.get(_OUTLINES)
        if row is None or row.payload["origins"] != self._origins:
            return {}
        return {name: Outline(*outline) for name, outline in row.payload["lists"]}

    def set_outlines(self, outlines: Mapping[str, Outline]) -> None:
        kept = list(outlines.items())[-_MOST_OUTLINES:]
        if dict(kept) != self.outlines():
            self._put(_OUTLINES, clock.now(), {"origins": self._origins, "lists": kept})

    def listing_name(self, first: Step) -> str:
        return self._name(first)

    def file_end(self, step: Step) -> FileEnd | None:
        row = self._rows.get(_FILE_ENDS)
        end = row and row.payload["ends"].get(self._file_name(step))
        return FileEnd(*end) if end else None

    def set_file_end(self, step: Step, end: FileEnd) -> None:
        if end != self.file_end(step):
            row = self._rows.get(_FILE_ENDS)
            ends = {**(row.payload["ends"] if row else {}), self._file_name(step): end}
            kept = dict(list(ends.items())[-_MOST_LISTING_ENDS:])
            self._put(_FILE_ENDS, clock.now(), {"ends": kept})

    def _file_name(self, step: Step) -> str:
        """The newest file of an index takes the place of the one before, whatever its URL."""
        return str(step.origin) if step.origin in self._picking_origins else self._name(step)

    # Pages that several records have redirected to

    def shared_targets(self) -> list[str]:
        """A later run may meet only one of those records, and must still know the page."""
        row = self._rows.get(_SHARED_TARGETS)
        return list(row.payload["urls"]) if row else []

    def add_shared_target(self, url: str) -> None:
        if url not in (urls := self.shared_targets()):
            self._put(_SHARED_TARGETS, clock.now(), {"urls": [*urls, url][-_MOST_SHARED_TARGETS:]})

    # Failed pages

    def failed_steps(self) -> list[Step]:
        rows = (row.payload for row in self._rows.values() if "step" in row.payload)
        return [self._load_step(row["step"]) for row in rows if row["origins"] == self._origins]

    def failed_entries(self) -> list[Entry]:
        rows = sorted((r for r in self._rows.values() if "entry" in r.payload), key=lambda r: r.at)
        return [self._load_entry(row.payload["entry"]) for row in rows]

    def failed_at(self, visit: Visit) -> datetime | None:
        row = self._rows.get(self._name(visit)) if self._has_failures else None
        return row.at if row else None

    def add_failure(self, page: Visit | Step) -> None:
        if isinstance(page, Step):
            page = page.restart or page  # Its token or its form will have expired by the next run.
            payload = {"origins": self._origins, "step": self._dump_step(page)}
            self._put(self._name(page), clock.now(), payload)
        elif page.entry.link and not page.entry.is_whole:
            self._put(self._name(page), clock.now(), {"entry": self._dump_entry(page.entry)})

    def clear_failure(self, page: Visit | Step) -> None:
        if self._has_failures:
            self._drop(self._name(page))

    @property
    def _has_failures(self) -> bool:
        return any(name not in _NOT_FAILURES for name in self._rows)

    # The stored rows

    def unmasked(self, url: str) -> str:
        """Return a stored URL with its secrets put back, ready to be requested."""
        return self._secrets.unmask(url) if self._trusts(url) else url

    def _name(self, page: Visit | Step) -> str:
        if isinstance(page, Step):
            step = self._dump_step(page)
            more = [step[key] for key in ("browser", "combination", "headers") if step.get(key)]
            return digest(step["request"][:3] + more)
        return digest([page.link, page.key if self._has_key_fields else page.key and page.link])

    def _put(self, name: str, at: datetime, payload: dict[str, Any]) -> None:
        self._unvisited.discard(name)
        if self._rows.get(name) != (row := CheckpointRow(name, at, payload)):
            self._rows[name] = row
            self._changed.add(name)

    def _drop(self, name: str) -> None:
        self._unvisited.discard(name)
        if self._rows.pop(name, None):
            self._changed.add(name)

    def _dump_step(self, step: Step) -> dict[str, Any]:
        secrets, request = self._secrets, step.request
        mask = partial(secrets.mask, restorable=True)
        done = request.interaction and _with_values(request.interaction, mask)
        headers = [[name, secrets.mask(value)] for name, value in request.headers]
        return {
            **({"headers": headers} if headers else {}),
            **({"browser": json.loads(json.dumps(asdict(done)))} if done else {}),
            "origin": step.origin,
            "number": step.number,
            "depth": step.depth,
            "meta": secrets.mask_data(dict(step.meta)),
            "is_promised": step.is_promised,
            "combination": step.combination,
            "inputs": step.inputs and self._dump_inputs(step.inputs),
            "restart": step.restart and self._dump_step(step.restart),
            "trail": step.trail,
            "request": [
                secrets.mask_url(request.url),
                request.method,
                request.body and mask(request.body),
                request.content_type,
                request.purpose,
                request.from_public,
                *([request.file_rule] if request.file_rule else ()),
            ],
        }

    def _load_step(self, payload: dict[str, Any]) -> Step:
        url, method, body, content_type, purpose, from_public, *file_rule = payload["request"]
        if body and self._trusts(url):
            escape = _escape_in_json if "json" in (content_type or "") else quote_plus
            body = self._secrets.unmask(body, escape)
        request = Request(
            self.unmasked(url), purpose, method, body, content_type, from_public=from_public
        )
        request = replace(request, file_rule=file_rule[0]) if file_rule else request
        payload = dict(payload)
        if (headers := payload.pop("headers", None)) and self._trusts(url):
            unmasked = tuple((name, self._secrets.unmask(value, str)) for name, value in headers)
            request = replace(request, headers=unmasked)
        if inputs := payload.get("inputs"):
            payload["inputs"] = self._load_inputs(RequestInputs(**inputs), url)
        if restart := payload.get("restart"):
            payload["restart"] = self._load_step(restart)
        if done := Interaction.from_json(payload.pop("browser", None)):
            done = _with_values(done, self._secrets.unmask) if self._trusts(url) else done
        return Step(**{**payload, "request": replace(request, interaction=done)})

    def _dump_inputs(self, inputs: RequestInputs) -> dict[str, Any]:
        secrets = self._secrets
        return {
            "values": secrets.mask_data(dict(inputs.values), restorable=True),
            "url": inputs.url and secrets.mask_url(inputs.url),
            "template": inputs.template and secrets.mask_url(inputs.template),
        }

    def _load_inputs(self, inputs: RequestInputs, url: str) -> RequestInputs:
        if not self._trusts(url):
            return inputs
        unmask = self._secrets.unmask
        return RequestInputs(
            {n: unmask(v, str) if isinstance(v, str) else v for n, v in inputs.values.items()},
            inputs.url and unmask(inputs.url),
            inputs.template and unmask(inputs.template),
        )

    def _dump_entry(self, entry: Entry) -> dict[str, Any]:
        secrets = self._secrets
        return {
            "link": secrets.mask_url(entry.link or ""),
            "page_url": secrets.mask_url(entry.page_url),
            "values": secrets.mask_data(dict(entry.values)),
            "signal": entry.signal,
            "is_public": entry.is_public,
            "is_from_library": entry.is_from_library,
        }

    def _load_entry(self, payload: dict[str, Any]) -> Entry:
        urls = {name: self.unmasked(payload[name]) for name in ("link", "page_url")}
        return Entry(**{**payload, **urls, "is_whole": False})


def _with_values(interaction: Interaction, convert: Callable[[str], str]) -> Interaction:
    steps = (replace(each, value=each.value and convert(each.value)) for each in interaction.steps)
    return replace(interaction, steps=tuple(steps))


def _storable(step: Step) -> Step:
    """A large view state would be written with every commit, so its listing starts over instead."""
    is_large = len(step.request.body or "") > _LARGEST_STORED_BODY
    return step.restart if is_large and step.restart else step


def _escape_in_json(value: str) -> str:
    return json.dumps(value)[1:-1]
