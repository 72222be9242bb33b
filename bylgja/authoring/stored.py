"""Looks up a source's stored records, so that pages can be compared with them."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from bylgja.config.source import Source
from bylgja.config.workspace import Workspace
from bylgja.model.records import Record, Values, is_filled
from bylgja.model.urls import canonical
from bylgja.store.store import open_store

MOST_RECORDS = 20_000


class StoredRecords:
    """The oldest MOST_RECORDS records of a source, indexed by URL and by key."""

    def __init__(self, source: Source, records: Iterable[Record]) -> None:
        self._source = source
        self.records = list(islice(records, MOST_RECORDS))
        self._by_url = {record.url: record for record in reversed(self.records)}
        self._sharing = Counter(record.url for record in self.records)
        self._by_key = {self._key(record.values): record for record in self.records}

    def url_of(self, link: str) -> str:
        """Return a link in the form in which it is stored."""
        return self._source.secrets.mask_url(canonical(link, self._source.ignore_params))

    def has(self, link: str) -> bool:
        return self.url_of(link) in self._by_url

    def find(self, link: str | None, values: Values) -> Record | None:
        """Find a record by its link if no other record shares it, or else by its key."""
        url = self.url_of(link) if link else None
        if url and self._sharing[url] == 1:
            return self._by_url[url]
        names = self._source.key or self._source.field_names
        has_key = any(is_filled(values.get(name)) for name in names)
        return self._by_key.get(self._key(values)) if has_key else None

    def _key(self, values: Values) -> str:
        return repr([values.get(name) for name in self._source.key or self._source.field_names])


def stored_records(workspace: Workspace, source: Source) -> StoredRecords:
    with open_store(workspace, create=False) as store:
        return StoredRecords(source, store.records.scan(source.name))
