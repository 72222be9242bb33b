"""Exports the records that match a query to a file, a stream or MongoDB."""

import codecs
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from bylgja.config.variables import fill_argument
from bylgja.config.workspace import Workspace
from bylgja.data.explode import Explosion
from bylgja.data.formats import WRITERS, ExportCounts, FormatWriter, write_csv
from bylgja.data.merge import MERGE_FIELDS, Merger
from bylgja.data.names import unknown
from bylgja.data.search import Matches, checked_query, matching, sample_of, unknown_part
from bylgja.model import clock
from bylgja.model.errors import MissingExtraError, StorageError, UsageError
from bylgja.model.paths import field_of, picked
from bylgja.model.query import META_FIELDS, Flat, Query
from bylgja.store.store import Store, check_output, open_store
from bylgja.system.files import replacing
from bylgja.system.signals import exit_on_signals

if TYPE_CHECKING:
    from bylgja.store.mongodb import Mirror, Mirrored

DEFAULT_COLLECTION = "records"

_ALWAYS_SHOWN = ("_source", "_key", "_removed_at")


def format_for(workspace: Workspace, file: Path) -> str:
    """Return the format that the file's extension names."""
    check_output(workspace, file)  # first, since the refusal below shows the name
    ending = file.suffix.lower().removeprefix(".").replace("ndjson", "jsonl")
    if ending not in WRITERS:
        raise UsageError(
            f"The name {str(file)!r} does not tell the format. End it in "
            f"{', '.join(f'.{name}' for name in WRITERS)}, or give --format."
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
    """Export one snapshot of the database. A file is replaced atomically, or left as it was.

    `explode` is the path of a list, each of whose elements gets a row. `merge_by` is the path of
    a value; the records that share it become one.
    """
    if (with_bom or is_raw) and format_name != "csv":
        flag = "--bom" if with_bom else "--raw"
        raise UsageError(f"{flag} is for CSV, not for {format_name}. Add --format csv.")
    if explode is not None and merge_by is not None:
        raise UsageError("Choose one of --explode and --merge-by.")
    if isinstance(target, Path):
        check_output(workspace, target)
    writer: FormatWriter = partial(write_csv, is_raw=True) if is_raw else WRITERS[format_name]
    if merge_by is not None:
        with open_store(workspace, create=False) as store, store.snapshot():
            matches, read = _merged(workspace, store, query, merge_by)
        return replace(_write(matches, target, writer, with_bom), merged_from=read)
    if explode is None:
        with matching(workspace, query) as matches:
            return _write(matches, target, writer, with_bom)
    with open_store(workspace, create=False) as store, store.snapshot():
        explosion = _explosion(workspace, store, query, explode)
        # The records are read twice, because the columns must be known before the first row.
        columns = explosion.columns(store.search.find(replace(explosion.query, sort=None)))
        rows = explosion.rows(store.search.find(explosion.query), columns)
        written = _write(Matches(columns, rows), target, writer, with_bom)
        return replace(written, records=explosion.records, rows=written.records)


def _explosion(workspace: Workspace, store: Store, query: Query, path: str) -> Explosion:
    """Raise UsageError unless the path names a list, or something that has no value yet."""
    query, fields = checked_query(workspace, store, query)
    if not fields:
        return Explosion(path, path, query, [*(query.fields or META_FIELDS), path])
    if (field := field_of(path, fields)) is None:
        raise UsageError(f"--explode: {unknown('field', path, fields)}")
    if field != path and (fault := unknown_part(store, query, field, path)):
        raise UsageError(f"--explode: {fault}")
    values = (picked(record, path) for record in sample_of(store, query, path))
    if {isinstance(value, list | dict) for value in values} == {False}:
        raise UsageError(
            f"--explode takes a list, but {path!r} holds single values. Name a field that has "
            '"multiple": true, or leave --explode out.'
        )
    return Explosion(path, field, query, list(query.fields) or [*fields, *META_FIELDS])


def _merged(workspace: Workspace, store: Store, query: Query, path: str) -> tuple[Matches, int]:
    """Return the merged records, and the number of records that they were made from."""
    stored = tuple(name for name in query.fields if name not in MERGE_FIELDS)
    checked, fields = checked_query(workspace, store, replace(query, fields=stored))
    if fields and path not in META_FIELDS:
        if (field := field_of(path, fields)) is None:
            raise UsageError(f"--merge-by: {unknown('field', path, fields)}")
        if field != path and (fault := unknown_part(store, checked, field, path)):
            raise UsageError(f"--merge-by: {fault}")
    merger, whole = Merger(path), replace(checked, sort=None)
    records = merger.merged(lambda: store.search.find(whole), query.sort)
    columns = list(query.fields) or [*fields, *META_FIELDS, *MERGE_FIELDS]
    return Matches(columns, map(query.shown, records)), merger.records_read


def _write(
    matches: Matches, target: Path | BinaryIO, writer: FormatWriter, with_bom: bool
) -> ExportCounts:
    try:
        # A workbook has temporary files of its own, wherever it is written.
        with exit_on_signals(), _opened(target) as file:
            file.write(codecs.BOM_UTF8 if with_bom else b"")
            return writer(file, matches.columns, matches.records)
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
