"""Writes the records that a query finds to a file or a stream."""

import codecs
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from bylgja.config.workspace import Workspace
from bylgja.data.formats import WRITERS, Written
from bylgja.data.search import matching
from bylgja.model.errors import StorageError, UsageError
from bylgja.model.query import Query
from bylgja.store.store import check_output
from bylgja.system.files import replacing


def format_for(workspace: Workspace, file: Path) -> str:
    """The format that a file's ending names."""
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
) -> Written:
    """Write one state of the database. A file is replaced whole, or left as it was."""
    if with_bom and format_name != "csv":
        raise UsageError(f"--bom is for CSV, not for {format_name}. Add --format csv.")
    if isinstance(target, Path):
        check_output(workspace, target)
    with matching(workspace, query) as matches:
        try:
            with _opened(target) as file:
                file.write(codecs.BOM_UTF8 if with_bom else b"")
                return WRITERS[format_name](file, matches.columns, matches.records)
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
