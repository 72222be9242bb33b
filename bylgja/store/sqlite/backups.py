"""Makes, restores and prunes backups of a SQLite database."""

import re
import stat
import time
from contextlib import closing, suppress
from pathlib import Path

from bylgja.model import clock
from bylgja.model.errors import StorageError
from bylgja.store.sqlite.connection import SIDE_FILES, DamagedError, SqliteDatabase, reading_options
from bylgja.store.sqlite.coordination import FileLocks, using_folder
from bylgja.system.files import make_folder, replacing

_STAMP = r"\d{8}T\d{6}\.\d{3}Z"
_ABANDONED_SECONDS = 86400


def backups_folder(database: Path) -> Path:
    return database.parent / "backups"


def list_backups(database: Path) -> list[Path]:
    """Return the backups that `back_up` named, oldest first."""
    pattern = re.compile(rf"{re.escape(database.stem)}-{_STAMP}(-before-format-\d+)?\.db")
    return sorted(f for f in backups_folder(database).glob("*.db") if pattern.fullmatch(f.name))


def back_up(database: Path, target: Path | None = None, *, label: str = "") -> Path:
    """Copy one state of the database, which the caller has open, while others go on writing."""
    target = target or backups_folder(database) / f"{database.stem}-{_stamp()}{label}.db"
    with replacing(target, stat.S_IMODE(database.stat().st_mode) | stat.S_IWUSR) as draft:
        _copy_and_check(database, Path(draft.name))
    return target


def restore(database: Path, backup: Path) -> Path | None:
    """Replace the database with a copy of `backup`. Return the old file's new path, if any."""
    make_folder(database.parent)
    with using_folder(database.parent, alone=True):
        if held := FileLocks(database.parent / "locks").held():
            raise StorageError(f"{held[0]} is running. Restore when it has ended.")
        try:
            with replacing(database) as draft:
                _copy_and_check(backup, Path(draft.name))
                kept = _set_aside(database)
        except DamagedError as error:
            raise StorageError(
                f"{backup} is damaged, or is not a database, so nothing was replaced. "
                f"Name another backup; they are in {backups_folder(database)}"
            ) from error
    return kept


def prune_backups(database: Path, keep: int) -> list[Path]:
    """Delete abandoned drafts and all but the newest `keep` backups. Return the backups deleted."""
    old = list_backups(database)[::-1][keep:]
    for file in old:
        file.unlink(missing_ok=True)
    for draft in backups_folder(database).glob(".*.tmp"):
        with suppress(FileNotFoundError):
            if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                draft.unlink()
    return old


def _copy_and_check(source: Path, target: Path) -> None:
    """Copy a database into the empty file `target`, and leave no side files beside it."""
    try:
        with (
            closing(SqliteDatabase(source, reading_options(source))) as original,
            closing(SqliteDatabase(target)) as copy,
        ):
            if not original.version():
                raise DamagedError(source, "it is empty")
            original.copy_to(copy)
            with copy.tools() as tools:
                tools.disable_wal()
            # A damaged copy must never push a good backup out, or replace a database.
            if fault := copy.first_fault():
                raise DamagedError(source, fault)
    finally:
        for ending in SIDE_FILES:
            with suppress(OSError):
                Path(f"{target}{ending}").unlink()


def _set_aside(database: Path) -> Path | None:
    """Keep the database under a second name, and return that name, or None if there was no file.

    Its side files are moved along with it, because SQLite would apply them to the restored file.
    """
    kept = database.with_name(f"{database.stem}-replaced-{_stamp()}.db")
    if database.exists():
        try:
            kept.hardlink_to(database)  # so that there is no moment without a database
        except OSError:
            database.rename(kept)
    for ending in SIDE_FILES:
        with suppress(FileNotFoundError):
            Path(f"{database}{ending}").rename(f"{kept}{ending}")
    return kept if kept.exists() else None


def _stamp() -> str:
    return re.sub("[-:]", "", clock.iso(clock.now()))
