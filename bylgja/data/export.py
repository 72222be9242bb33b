"""Exports the records that match a query to a file, a stream or MongoDB."""

import codecs
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from bylgja.config.variables import fill_argument
from bylgja.config.workspace import Workspace
from bylgja.data.formats import WRITERS, ExportCounts, FormatWriter, check_csv_options, write_csv
from bylgja.data.reshaping import reshaped
from bylgja.data.search import checked_query
from bylgja.model import clock
from bylgja.model.errors import MissingExtraError, StorageError, UsageError
from bylgja.model.query import Flat, Query
from bylgja.store.store import Store, check_output, open_store
from bylgja.system.files import replacing
from bylgja.system.signals import exit_on_signals

if TYPE_CHECKING:
    from bylgja.store.mongodb import Mirror, Mirrored

DEFAULT_COLLECTION = "records"

_ALWAYS_SHOWN = ("_source", "_key", "_removed_at")


def format_for(workspace: Workspace, file: Path, formats: Collection[str] = WRITERS) -> str:
    """Return the format that the file's extension names."""
    check_output(workspace, file)  # first, since the refusal below shows the name
    ending = file.suffix.lower().removeprefix(".").replace("ndjson", "jsonl")
    if ending not in formats:
        raise UsageError(
            f"The name {str(file)!r} does not tell the format. End it in "
            f"{', '.join(f'.{name}' for name in formats)}, or give --format."
        )
    return ending


def export(
    workspace: Workspace,
    query: Query,
    target: Path | BinaryIO,
    format_name: str,
    *,
    with_bom: bool = False,
    is_raw: bool = False,
    explode: str | None = None,
    merge_by: str | None = None,
) -> ExportCounts:
    """Export one snapshot of the database. A file is replaced atomically, or left as it was."""
    check_csv_options(format_name, with_bom=with_bom, is_raw=is_raw)
    if isinstance(target, Path):
        check_output(workspace, target)
    writer: FormatWriter = partial(write_csv, is_raw=True) if is_raw else WRITERS[format_name]
    with reshaped(workspace, query, explode, merge_by) as found, writing_to(target) as file:
        file.write(codecs.BOM_UTF8 if with_bom else b"")
        written = writer(file, found.columns, found.rows)
    if not found.count_records:
        return written
    if merge_by is not None:
        return replace(written, merged_from=found.count_records())
    return replace(written, records=found.count_records(), rows=written.records)


@contextmanager
def writing_to(target: Path | BinaryIO) -> Iterator[BinaryIO]:
    """Yield the open target. A file is replaced atomically, or left as it was."""
    try:
        # A workbook has temporary files of its own, wherever it is written.
        with exit_on_signals(), _opened(target) as file:
            yield file
    except OSError as error:
        if isinstance(error, BrokenPipeError) or not isinstance(target, Path):
            raise
        raise StorageError(
            f"Cannot write {target}: {error.strerror}. Any earlier file of that name is as it "
            "was. Check the folder, its owner and the free space on its disk."
        ) from error


def _opened(target: Path | BinaryIO) -> AbstractContextManager[BinaryIO]:
    if not isinstance(target, Path):
        return nullcontext(target)
    # A pipe or a device is written to; a rename would put a plain file in its place.
    return target.open("wb") if target.exists() and not target.is_file() else replacing(target)


def export_to_mongodb(
    workspace: Workspace, query: Query, url: str, collection: str
) -> tuple[str, "Mirrored"]:
    """Add a document for each matching record, and update every document that exists.

    A removal, or a price that no longer passes `price<100`, therefore reaches the collection too.
    Return the URL without its password, and the counts.
    """
    url = fill_argument(url, workspace.variables)
    if not url.startswith(("mongodb://", "mongodb+srv://")):
        raise UsageError("--to takes a MongoDB URL: mongodb://HOST/DATABASE. For a file, use -o.")
    if query.as_of:
        raise UsageError(
            "A collection mirrors the records as they are now, and --as-of would overwrite it with "
            "old values. Leave --as-of out, or write a file with -o."
        )
    if query.sort:
        raise UsageError("A collection has no order. Leave --sort out.")
    try:
        from bylgja.store.mongodb import open_mirror
    except ImportError:
        raise MissingExtraError("mongo", "Exporting to MongoDB") from None
    with open_store(workspace, create=False) as store, store.snapshot():
        query, _ = checked_query(workspace, store, query)
        sources = [s.name for s in store.catalog.sources() if query.covers(s.name, s.vertical)]
        with open_mirror(url, collection) as mirror:
            if sources:
                mirror.write(_records(store, query, sources))
            if not query.since:  # --since may omit the new document of a re-keyed record
                _retire_unknown_keys(store, mirror, sources)
            return mirror.shown, mirror.counts


def _records(
    store: Store, query: Query, sources: list[str]
) -> Iterator[tuple[str, str, Flat, bool]]:
    everything = Query(sources=tuple(sources), since=query.since, include_removed=True)
    for record in store.search.find(everything):
        shown = query.shown(record) | {name: record[name] for name in _ALWAYS_SHOWN}
        yield str(record["_source"]), str(record["_key"]), shown, query.matches(record)


def _retire_unknown_keys(store: Store, mirror: "Mirror", sources: list[str]) -> None:
    """Mark documents as removed if no record has their key, as happens after `key` is edited."""
    counts = mirror.counts
    if mirror.size(sources) > counts.added + counts.updated + counts.unchanged:
        for source in sources:
            gone = (key for key in mirror.live_keys(source) if not store.records.find(source, key))
            mirror.mark_removed(source, gone, clock.iso(clock.now()))
