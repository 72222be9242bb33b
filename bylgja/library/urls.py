"""Lists and edits the URL library.

URLs and tags are accepted as people type them, unless a function says otherwise.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bylgja.config.catalog import headings
from bylgja.config.source.routes import Router
from bylgja.config.tags import own_tags, read_tag_filter, read_url, shown
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import NotFoundError, UsageError, did_you_mean
from bylgja.model.library import DOMAIN_PREFIX, LibraryUrl, ListedUrl, Rejected
from bylgja.model.records import Record, Values
from bylgja.model.text import count_of
from bylgja.store.store import Store, open_store

_MOST_TAGS_NAMED = 200
_MOST_WORDS = 20


@dataclass(frozen=True, slots=True)
class Added:
    added: int
    known: int  # already in the library; these gained the tags and `meta`
    repeated: int  # further mentions of a URL in the same input
    rejected: tuple[Rejected, ...]
    notes: tuple[str, ...] = ()  # remarks on how the file was read


def add_urls(
    workspace: Workspace,
    urls: Iterable[str],
    tags: Sequence[str] = (),
    meta: Values | None = None,
    public_only: Callable[[str], bool] = lambda _: False,
) -> Added:
    """Add the valid URLs, and list the others as rejected.

    `public_only` says whether a URL must be kept from leading to a private address.
    """

    def read(text: str) -> LibraryUrl | Rejected:
        try:
            url = read_url(text)
        except ValueError as error:
            return Rejected(shown(text), str(error))
        return LibraryUrl(url, dict(meta or {}), public_only=public_only(url))

    return _add(workspace, map(read, urls), checked_tags(tags))


def import_urls(
    workspace: Workspace, file: Path, tags: Sequence[str] = (), encoding: str | None = None
) -> Added:
    """Add the valid rows, and list the others. Raise ConfigError if the file is unreadable."""
    from bylgja.library.importing import read_import

    given = checked_tags(tags)
    offered, notes = read_import(file, encoding)
    return replace(_add(workspace, offered, given), notes=tuple(notes))


def list_urls(
    workspace: Workspace,
    tags: Sequence[str] = (),
    limit: int | None = None,
    offset: int = 0,
    text: str = "",
) -> list[ListedUrl]:
    """Return the URLs with any of the tags, or all URLs, in the order in which they were added.

    With `text`, only the URLs that hold each of its words are returned.
    """
    with open_store(workspace, create=False) as store, store.snapshot():
        found = store.library.page(checked_tags(tags), limit, offset, _checked_text(text))
    router = Router(headings(workspace))
    return [
        replace(each, route=config.name, route_enabled=config.enabled)
        if (config := router.config_for(each.domain))
        else each
        for each in found
    ]


def record_keys(workspace: Workspace, urls: Iterable[ListedUrl]) -> dict[str, tuple[str, str]]:
    """Return the source and key of the record of each URL that has one."""
    found = {}
    with open_store(workspace, create=False) as store, store.snapshot():
        for each in urls:
            for source in filter(None, (each.route, each.last.source if each.last else None)):
                records = [store.records.find(source, each.url)]
                records += store.records.linked(source, each.url)
                if record := min(filter(None, records), key=_is_removed, default=None):
                    found[each.url] = source, record.key
    return found


def _is_removed(record: Record) -> bool:
    return record.removed_at is not None


def _checked_text(text: str) -> str:
    if len(text.split()) > _MOST_WORDS:
        raise UsageError(f"A search of the library takes up to {_MOST_WORDS} words. Use fewer.")
    return text


def count_urls(workspace: Workspace, tags: Sequence[str] = (), text: str = "") -> int:
    with open_store(workspace, create=False) as store:
        return sum(store.library.domains(checked_tags(tags), _checked_text(text)).values())


def list_tags(workspace: Workspace) -> dict[str, int]:
    """Return the number of URLs that have each tag."""
    with open_store(workspace, create=False) as store, store.snapshot():
        return store.library.tag_counts()


def remove_urls(workspace: Workspace, urls: Sequence[str] = (), having: Sequence[str] = ()) -> int:
    """Remove `urls` and the URLs with any tag in `having`, and return how many there were.

    Their records are kept. Like the other edits, this changes nothing if a URL is not in the
    library.
    """
    with _editing(workspace, urls, having) as (store, chosen):
        store.library.remove(chosen)
    return len(chosen)


def tag_urls(
    workspace: Workspace, urls: Sequence[str], tags: Sequence[str], having: Sequence[str] = ()
) -> int:
    """Add the tags, and return the number of URLs that gained one."""
    given = _tags_to_edit(tags)
    with _editing(workspace, urls, having) as (store, chosen):
        before = store.library.tags_of(list(chosen))
        store.library.tag((url, tag) for url in chosen for tag in given)
    return sum(not own.issuperset(given) for own in before.values())


def untag_urls(
    workspace: Workspace, urls: Sequence[str], tags: Sequence[str], having: Sequence[str] = ()
) -> int:
    """Remove the tags, and return the number of URLs that lost one."""
    given = _tags_to_edit(tags)
    with _editing(workspace, urls, having) as (store, chosen):
        if not store.library.domains(given):
            raise NotFoundError(no_such_urls(store, given))
        before = store.library.tags_of(list(chosen))
        store.library.untag((url, tag) for url in chosen for tag in given)
    return sum(not own.isdisjoint(given) for own in before.values())


def checked_tags(texts: Sequence[str]) -> tuple[str, ...]:
    """Return the tags in their stored form. Raise UsageError."""
    try:
        tags = read_tag_filter(texts)
    except ValueError as error:
        raise UsageError(str(error)) from None
    if len(tags) > _MOST_TAGS_NAMED:
        raise UsageError(
            f"{len(tags):,} tags are named; the limit is {_MOST_TAGS_NAMED} at a time."
        )
    return tags


def no_such_urls(store: Store, tags: Sequence[str]) -> str:
    """Return a message that says why `tags` select nothing, and what to do."""
    known = store.library.tag_counts()
    if not (known and tags):
        return "The URL library is empty. Fill it with `bylgja urls add` or `bylgja urls import`."
    advice = did_you_mean(tags[0], known) or " List the tags with: bylgja urls tags"
    return f"No URL has the tag {' or '.join(map(repr, tags))}.{advice}"


def _add(
    workspace: Workspace, offered: Iterable[LibraryUrl | Rejected], tags: Sequence[str]
) -> Added:
    by_url: dict[str, LibraryUrl] = {}
    rejected, repeated = [], 0
    for each in offered:
        if isinstance(each, Rejected):
            rejected.append(each)
        elif earlier := by_url.get(each.url):
            repeated += 1
            both = tuple(dict.fromkeys(earlier.tags + each.tags))
            by_url[each.url] = replace(each, meta={**earlier.meta, **each.meta}, tags=both)
        else:
            by_url[each.url] = each
    try:
        pairs = [(url, tag) for url in by_url for tag in own_tags(tags, url)]
    except ValueError as error:
        raise UsageError(str(error)) from None
    with open_store(workspace) as store, store.transaction():
        added = store.library.add(list(by_url.values()), clock.now())
        store.library.tag(pairs)
    return Added(added, len(by_url) - added, repeated, tuple(rejected))


@contextmanager
def _editing(
    workspace: Workspace, texts: Sequence[str], having: Sequence[str]
) -> Iterator[tuple[Store, set[str]]]:
    """Open a transaction, and yield the store and the URLs to edit."""
    if not (texts or having):
        raise UsageError("Name the URLs, or a tag that they have.")
    try:
        urls = list(dict.fromkeys(map(read_url, texts)))
    except ValueError as error:
        raise UsageError(str(error)) from None
    tags = checked_tags(having)
    with open_store(workspace) as store, store.transaction():
        chosen = store.library.held(urls)
        if missing := [url for url in urls if url not in chosen]:
            more = f" (and {count_of(len(missing) - 1, 'other')})" if missing[1:] else ""
            raise NotFoundError(
                f"{missing[0]}{more} is not in the library, so nothing was changed. "
                "See what is with: bylgja urls list"
            )
        if tags:
            if not (domains := store.library.domains(tags)):
                raise NotFoundError(no_such_urls(store, tags))
            chosen.update(each.url for each in store.library.select(tags, domains))
        yield store, chosen


def _tags_to_edit(texts: Sequence[str]) -> tuple[str, ...]:
    tags = checked_tags(texts)
    if not tags:
        raise UsageError("Name a tag.")
    for tag in tags:
        if tag.startswith(DOMAIN_PREFIX):
            raise UsageError(
                f"{tag!r} cannot be added or removed: a URL's host sets its domain tag."
            )
    return tags
