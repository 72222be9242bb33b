"""The run's use of the extract layer: interruptible, and with secrets masked."""

from dataclasses import replace

from bylgja.config.source import Source
from bylgja.crawl.stopping import Stopper
from bylgja.extract.blocks import looks_blocked
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step, Unreadable
from bylgja.model.fetching import Page


class Parsing:
    def __init__(self, source: Source, stopper: Stopper) -> None:
        self.source = source
        self._extractor = Extractor(source)
        self._secrets = source.secrets
        self._call = stopper.interruptible
        self.detail_reads_listing = self._extractor.detail_reads_listing
        self.last_url = ""  # where it was, if it is interrupted

    def first_steps(self) -> list[Step]:
        return self._extractor.first_steps()

    def listing(self, step: Step, page: Page) -> ListingPage | Unreadable:
        self.last_url = page.url
        return self._call(self._extractor.read_listing, step, page)

    def detail(self, page: Page) -> Reading | Unreadable:
        self.last_url = page.url
        return self._call(self._extractor.read_detail, page)

    def item(self, entry: Entry, reading: Reading | None) -> Item | Unreadable:
        self.last_url = reading.url if reading else entry.page_url
        item = self._call(self._extractor.combine, entry, reading)
        if isinstance(item, Unreadable) or not self._secrets.values:
            return item
        mask = self._secrets.mask_data
        return replace(
            item,
            values={name: mask(value) for name, value in item.values.items()},
            temporary={name: mask(value) for name, value in item.temporary.items()},
        )

    def looks_blocked(self, page: Page) -> bool:
        return self._call(looks_blocked, page)
