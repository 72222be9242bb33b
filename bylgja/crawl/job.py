"""All that a run's process is handed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bylgja.config.source import Source
from bylgja.crawl.digests import digest
from bylgja.model.extraction import Entry
from bylgja.model.library import LibraryUrl
from bylgja.model.runs import Order, Run


@dataclass(frozen=True, slots=True)
class Job:
    source: Source
    order: Order
    run: Run
    urls: Sequence[LibraryUrl] = ()  # of a library run

    @property
    def is_library(self) -> bool:
        return self.order.tags is not None

    def library_entries(self) -> Iterator[Entry]:
        for each in self.urls:
            signal = digest(dict(each.meta))
            yield Entry(each.url, each.url, each.meta, False, signal=signal, is_from_library=True)
