"""Stores the URL library: its URLs, their tags, and the last result of each."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime
from string import punctuation
from urllib.parse import quote

from bylgja.model.clock import iso
from bylgja.model.library import DOMAIN_PREFIX, LibraryUrl, ListedUrl, UrlResult
from bylgja.model.urls import domain_of
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, to_json

_UNTAG = "DELETE FROM library_tags WHERE url_id IN (SELECT id FROM library_urls WHERE url = ?)"
_WILDCARD, _ESCAPED = re.compile("[!%_]"), r"!\g<0>"
_BATCH = 500
_NO_LIMIT = 2**60  # a LIMIT that every database accepts


class Library:
    """URLs must be canonical. `tags` select the URLs with any of them, or all URLs if empty."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def holds(self, url: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM library_urls WHERE url = ?", [storable(url)]))

    def held(self, urls: Sequence[str]) -> set[str]:
        return {url for (url,) in self._each("SELECT url FROM library_urls WHERE url", urls)}

    def add(self, urls: Sequence[LibraryUrl], at: datetime) -> int:
        """Add distinct URLs, and return how many are new. Known ones gain the tags and `meta`.

        A known URL can lose `public_only` in this way, but never gains it.
        """
        added_at = iso(at)
        with self._db.transaction():
            sql = "SELECT url, meta FROM library_urls WHERE url"
            known: dict[str, str] = dict(self._each(sql, [each.url for each in urls]))
            new = (each for each in urls if each.url not in known)
            self._db.insert(
                "library_urls",
                ("url", "domain", "meta", "added_at", "public_only"),
                (
                    (u.url, domain_of(u.url), to_json(u.meta), added_at, int(u.public_only))
                    for u in new
                ),
            )
            self._db.executemany(
                "UPDATE library_urls SET public_only = 0 WHERE url = ? AND public_only = 1",
                ((each.url,) for each in urls if each.url in known and not each.public_only),
            )
            updated = (each for each in urls if each.meta and each.url in known)
            self._db.executemany(
                "UPDATE library_urls SET meta = ? WHERE url = ?",
                ((to_json({**json.loads(known[u.url]), **u.meta}), u.url) for u in updated),
            )
            self.tag((each.url, tag) for each in urls for tag in each.tags)
        return len(urls) - len(known)

    def remove(self, urls: Collection[str]) -> None:
        rows = [(url,) for url in urls]
        with self._db.transaction():
            self._db.executemany(_UNTAG, rows)
            self._db.executemany("DELETE FROM library_urls WHERE url = ?", rows)

    def tag(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Add tags, given as pairs of a URL and a tag."""
        self._db.executemany(
            "INSERT INTO library_tags (url_id, tag) SELECT id, ? FROM library_urls WHERE url = ? "
            "ON CONFLICT DO NOTHING",
            ((tag, url) for url, tag in pairs),
        )

    def untag(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._db.executemany(f"{_UNTAG} AND tag = ?", pairs)

    def tags_of(self, urls: Sequence[str]) -> dict[str, set[str]]:
        """Return the tags of each URL, without its domain tag."""
        found: dict[str, set[str]] = {url: set() for url in urls}
        sql = "SELECT url, tag FROM library_urls JOIN library_tags ON url_id = id WHERE url"
        for url, tag in self._each(sql, urls):
            found[url].add(tag)
        return found

    def note_results(self, results: Sequence[UrlResult]) -> None:
        """Record the results. A URL that was removed during the run is not added again."""
        self._db.executemany(
            "UPDATE library_urls SET last_at = ?, last_run_id = ?, last_source = ?, "
            "last_result = ?, last_message = ? WHERE url = ?",
            [
                (iso(r.at), r.run_id, r.source, r.result, r.message and storable(r.message), r.url)
                for r in results
            ],
        )

    def domains(self, tags: Sequence[str] = (), text: str = "") -> dict[str, int]:
        """Return how many of the selected URLs each domain has."""
        test, values = _searched(tags, text)
        sql = f"SELECT domain, COUNT(*) FROM library_urls WHERE {test} GROUP BY domain"
        return dict(sorted(self._db.execute(sql, values)))

    def tag_counts(self) -> dict[str, int]:
        """Return the number of URLs with each tag, sorted by name, with the domain tags last."""
        given = self._db.execute("SELECT tag, COUNT(*) FROM library_tags GROUP BY tag")
        domains = {DOMAIN_PREFIX + domain: count for domain, count in self.domains().items()}
        return dict(sorted(given)) | domains

    def select(
        self, tags: Sequence[str], domains: Collection[str], limit: int | None = None
    ) -> list[LibraryUrl]:
        """Return the selected URLs of these domains, oldest first, without their tags."""
        test, values = _selection(tags)
        sql = f"SELECT id, url, meta, public_only FROM library_urls WHERE {test} AND domain"
        rows = sorted(self._each(sql, list(domains), values))
        return [
            LibraryUrl(url, json.loads(meta), public_only=bool(public_only))
            for _, url, meta, public_only in rows[:limit]
        ]

    def page(
        self, tags: Sequence[str], limit: int | None, offset: int, text: str = ""
    ) -> list[ListedUrl]:
        """Return one page of the selected URLs, oldest first. Their routes are not filled in."""
        test, values = _searched(tags, text)
        rows = self._db.execute(
            "SELECT id, url, domain, meta, added_at, last_at, last_run_id, last_source, "
            f"last_result, last_message FROM library_urls WHERE {test} "
            "ORDER BY id LIMIT ? OFFSET ?",
            [
                *values,
                _NO_LIMIT if limit is None else min(limit, _NO_LIMIT),
                min(offset, _NO_LIMIT),
            ],
        )
        given = defaultdict(list)
        sql = "SELECT url_id, tag FROM library_tags WHERE url_id"
        for url_id, tag in self._each(sql, [row[0] for row in rows]):
            given[url_id].append(tag)
        return [_listed(row, given[row[0]]) for row in rows]

    def _each(
        self, sql: str, wanted: Sequence[object], values: Sequence[object] = ()
    ) -> Iterator[Row]:
        """Run `sql`, which must end in a column name, with `IN (wanted)` added, in batches."""
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            yield from self._db.execute(f"{sql} IN ({marks(batch)})", [*values, *batch])


def _searched(tags: Sequence[str], text: str) -> tuple[str, list[str]]:
    """Narrow the selection to the URLs that hold each word of `text`, as typed or encoded."""
    test, values = _selection(tags)
    like = "lower(url) LIKE ? ESCAPE '!'"
    for word in storable(text).split():
        test += f" AND ({like} OR {like})"
        spellings = (word, quote(word, safe=punctuation, errors="replace"))
        values += [f"%{_WILDCARD.sub(_ESCAPED, each.lower())}%" for each in spellings]
    return test, values


def _selection(tags: Sequence[str]) -> tuple[str, list[str]]:
    if not tags:
        return "1 = 1", []
    given = [tag for tag in tags if not tag.startswith(DOMAIN_PREFIX)]
    domains = [tag.removeprefix(DOMAIN_PREFIX) for tag in tags if tag.startswith(DOMAIN_PREFIX)]
    tagged = f"SELECT url_id FROM library_tags WHERE tag IN ({marks(given)})"
    return f"(domain IN ({marks(domains)}) OR id IN ({tagged}))", [*domains, *given]


def _listed(row: Row, tags: list[str]) -> ListedUrl:
    _, url, domain, meta, added_at, last_at, *result = row
    return ListedUrl(
        url=url,
        domain=domain,
        tags=(*sorted(tags), DOMAIN_PREFIX + domain),
        meta=json.loads(meta),
        added_at=datetime.fromisoformat(added_at),
        last=UrlResult(url, datetime.fromisoformat(last_at), *result) if last_at else None,
    )
