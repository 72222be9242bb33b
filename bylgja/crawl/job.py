"""What the supervisor sends to a run's process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bylgja.config.source import Source
from bylgja.config.source.dates import RunTimes
from bylgja.extract.listing.starts import start_urls
from bylgja.model.extraction import Entry
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import Run, RunRequest
from bylgja.model.urls import domain_of, origin_of, resolve
from bylgja.store.store import Store


@dataclass(frozen=True, slots=True)
class Job:
    source: Source
    run_request: RunRequest
    run: Run
    urls: Sequence[LibraryUrl] = ()  # The URLs of a library run.
    browser_limit: int | None = None  # If set, a browser needs one of this many slots.
    is_checked: bool = True  # If not, the run's process checks the selectors and expressions.
    # If set, the run's process calls this in place of `run_source`, with the same arguments.
    runner: Callable[..., Run] | None = None

    @property
    def is_library(self) -> bool:
        return self.run_request.tags is not None

    def times(self, store: Store) -> RunTimes:
        """Return what the run's dates start from.

        With `--refetch`, no earlier run counts. Nor does one from before an undo, or the records
        that the undo took back would never be asked for again.
        """
        looks_back = self.source.has_window and not self.run_request.refetch
        last = store.runs.last_whole_success(self.source.name) if looks_back else None
        if last is None or _has_undo_since(store, last):
            return RunTimes(self.run.started_at)
        return RunTimes(self.run.started_at, last.started_at)

    def library_entries(self) -> Iterator[Entry]:
        """Yield an entry for each library URL, with the URL's `meta` as its values.

        A column with the name of a page's field is left out, as it would hide that field's loss.
        A URL that was added on the web is treated like a link on a public page, unless the config
        itself names its host in `routes` or its origin in `sources`.
        """
        on_page, routes = self.source.page_names, self._routed_domains()
        origins = set(map(origin_of, self._start_urls()))
        for each in self.urls:
            meta = {name: value for name, value in each.meta.items() if name not in on_page}
            is_public = each.public_only and not (
                domain_of(each.url) in routes or origin_of(each.url) in origins
            )
            yield Entry(
                each.url, each.url, meta, is_whole=False, is_public=is_public, is_from_library=True
            )

    def trusted_origins(self) -> set[str]:
        """Return the origins in `routes` that may receive the config's secrets.

        These are each domain over https, and the origins that the library's URLs use for it. Plain
        http is left out if `sources` names the same host with https.
        """
        routes = self._routed_domains()
        secure = {domain_of(url) for url in self._start_urls() if url.startswith("https:")}
        named = {origin_of(each.url) + "/" for each in self.urls}
        return {f"https://{domain}" for domain in routes} | {
            origin
            for origin in named
            if domain_of(origin) in routes
            and not (origin.startswith("http:") and domain_of(origin) in secure)
        }

    def _routed_domains(self) -> set[str]:
        return {route.removeprefix("domain:") for route in self.source.routes} - {"*"}

    def _start_urls(self) -> Iterator[str]:
        return filter(None, map(resolve, start_urls(self.source.origins)))


def _has_undo_since(store: Store, run: Run) -> bool:
    undos = filter(None, map(store.runs.get, store.runs.undo_ids(run.source)))
    return any(
        each.sequence > run.sequence and (each.records_updated or each.records_removed)
        for each in undos
    )
