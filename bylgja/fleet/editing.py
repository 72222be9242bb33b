"""What the `source` commands share: the locks, the pending edit, and a source's files.

Each command first stores a pending edit, and deletes it when it has finished. The source does not
run in between. Every step can be repeated, so an interrupted command is finished by running it
again.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bylgja.config.catalog import source_names, unknown_source
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.model.alerts import repair_lock_name
from bylgja.model.errors import BylgjaError, StorageError, UsageError, os_error_message
from bylgja.model.schedules import QueueEntry
from bylgja.model.text import count_of
from bylgja.store.deliveries import delivery_lock_name
from bylgja.store.pages import Pages
from bylgja.store.store import Store, open_store
from bylgja.system.files import make_folder

_ROTATED = r"(?:[.-]\d+(?:\.gz)?)?"  # what logrotate adds to a log's name


@dataclass(slots=True)
class EditReport:
    """What a command did, or with `dry_run` would do."""

    source: str
    dry_run: bool
    rows: dict[str, int] = field(default_factory=dict)  # records, changes and runs
    steps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    backup: Path | None = None

    @property
    def rows_in_words(self) -> str:
        return ", ".join(count_of(count, table[:-1]) for table, count in self.rows.items())


def command_line(*words: str) -> str:
    return shlex.join(("bylgja", "source", *words))


@contextmanager
def locked(
    workspace: Workspace, command: str, names: Sequence[str], dry_run: bool
) -> Iterator[Store]:
    """Yield the store while these sources can neither run nor deliver. A dry run takes no lock."""
    with open_store(workspace, create=not dry_run) as store, ExitStack() as stack:
        if not dry_run:
            settle_crashes(workspace, store)
        for name in names:
            if (pending := store.edits.pending(name)) and pending.command != command:
                raise UsageError(
                    f"An earlier command did not finish. Run it again first: {pending.command}"
                )
            senders = [delivery_lock_name(name, each) for each in store.deliveries.cursors(name)]
            for wanted in () if dry_run else (name, repair_lock_name(name), *senders):
                if not (lock := store.locks.acquire(wanted, f"`{command}` (pid {os.getpid()})")):
                    raise _in_use(name, store.locks.holder(wanted))
                stack.enter_context(lock)
        try:
            yield store
        except (StorageError, OSError) as error:
            if not store.edits.pending(names[0]):
                raise
            cause = os_error_message(error) if isinstance(error, OSError) else error
            raise StorageError(
                f"{cause}\n{names[0]} does not run until this has finished. Mend that, and run "
                f"it again: {command}"
            ) from error


def refuse_if_run_pending(store: Store, name: str) -> None:
    """Raise BylgjaError if a process has one of the source's pending runs.

    Between attempts it holds no lock on the source, but it would retry under the old name.
    """
    for entry in pending_runs(store, name):
        if entry.lock and store.locks.is_held(entry.lock):
            raise _in_use(name, "a scheduled or queued run")


def _in_use(name: str, holder: str | None) -> BylgjaError:
    return BylgjaError(
        f"{name} is in use by {holder or 'another run'}, so nothing was changed. "
        "Try again when that has ended."
    )


def pending_runs(store: Store, name: str) -> list[QueueEntry]:
    entries = (*store.queue.entries(), *store.queue.local_entries())
    return [entry for entry in entries if entry.source == name]


def check_known(workspace: Workspace, store: Store, name: str) -> None:
    """Raise NotFoundError unless the source has a config, stored data or an unfinished edit."""
    if name in source_names(workspace) or store.edits.pending(name):
        return
    if all(each.name != name for each in store.catalog.sources()):
        raise unknown_source(workspace, name)


def data_files(workspace: Workspace, name: str) -> list[Path]:
    """Return the source's files and folders outside `configs/`. All are named after it."""
    data = workspace.data_dir
    log = re.compile(re.escape(f"{name}.log") + _ROTATED)
    paths = [
        Pages(workspace, name).folder,
        data / "downloads" / name,
        data / "repairs" / f"{name}.json",
        *(data / "cache" / f"{name}.db{end}" for end in ("-wal", "-shm", "")),
        *sorted(file for file in workspace.log_dir.glob("*.log*") if log.fullmatch(file.name)),
    ]
    return [path for path in paths if path.exists()]


def move(old: Path, new: Path) -> None:
    """Move a file or folder. A folder is merged into one that exists, and a log is appended to."""
    make_folder(new.parent)
    if old.is_dir() and new.is_dir():
        for inner in list(old.iterdir()):
            move(inner, new / inner.name)
        old.rmdir()
    elif new.suffix == ".log" and new.exists():
        with old.open("rb") as lines, new.open("ab") as log:
            shutil.copyfileobj(lines, log)
        old.unlink()
    else:
        shutil.move(old, new)


def relative_path(workspace: Workspace, path: Path) -> Path:
    return path.relative_to(workspace.home) if path.is_relative_to(workspace.home) else path
