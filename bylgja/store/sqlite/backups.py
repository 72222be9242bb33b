"""Makes, restores and prunes backups of a SQLite database.

A backup's name has its time, its number and the id of its database. The number gives the order,
because the clock may be wrong. The id tells a database from one that was started in its place.
"""

import re
import stat
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from bylgja.model import clock
from bylgja.model.errors import StorageError
from bylgja.store.sqlite.connection import SIDE_FILES, DamagedError, SqliteDatabase, reading_options
from bylgja.store.sqlite.coordination import FileLocks, using_folder
from bylgja.store.sqlite.full_disk import open_despite_full_disk
from bylgja.system.files import make_folder, replacing

ID_NOTE = "database_id"

# The names of release 1.0.0 have no number, and its databases have no id.
_ENDING = (
    r"-(?P<stamp>\d{8}T\d{6}\.\d{3}Z)(-n(?P<number>\d+))?(-(?P<id>[0-9a-f]{8}))?"
    r"(-before-format-\d+)?\.db"
)
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True, slots=True, order=True)
class Backup:
    number: int
    made_at: datetime
    database_id: str
    file: Path


class Backups:
    """The backups of a database: those in `folder`, and those in `backups/` beside it."""

    def __init__(self, database: Path, folder: Path | None = None) -> None:
        self.database = database
        self._beside = database.parent / "backups"
        self.folder = folder.resolve() if folder else self._beside
        self._folders = {self._beside.resolve(): self._beside, self.folder.resolve(): self.folder}

    def all(self) -> list[Backup]:
        """Return the backups that `make` named, oldest first."""
        pattern, found = re.compile(re.escape(self.database.stem) + _ENDING), []
        for folder in self._folders.values():
            for file in folder.glob("*.db"):
                with suppress(ValueError):  # no such date
                    if name := pattern.fullmatch(file.name):
                        number, made_at = int(name["number"] or 0), clock.parse_time(name["stamp"])
                        found.append(Backup(number, made_at, name["id"] or "", file))
        return sorted(found)

    def make(self, target: Path | None = None) -> Path:
        """Copy one state of the database, which the caller has open, while others go on writing."""
        target = target or self.folder / f"{self._next_name()}.db"
        mode = stat.S_IMODE(self.database.stat().st_mode) | stat.S_IWUSR
        with replacing(target, mode) as draft:
            _copy_and_check(self.database, Path(draft.name))
        return target

    def make_before_upgrade(self, version: int) -> Path:
        """This stays beside the database, so that another disk's absence blocks no upgrade."""
        return self.make(self._beside / f"{self._next_name()}-before-format-{version}.db")

    def restore(self, backup: Path) -> Path | None:
        """Replace the database with a copy of `backup`. Return the old file's new path, if any."""
        database = self.database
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
                    f"Name another backup; they are in {self.folder}"
                ) from error
        return kept

    def beyond(self, keep: int) -> list[Path]:
        """Return all but the newest `keep`, oldest first, and but the last of each database."""
        backups = self.all()
        last = {each.database_id: each for each in backups}
        return [each.file for each in backups[:-keep] if each != last[each.database_id]]

    def prune(self, keep: int) -> list[Path]:
        """Delete abandoned drafts and the backups `beyond` that many. Return those backups."""
        old = self.beyond(keep)[::-1]
        for file in old:
            file.unlink(missing_ok=True)
        for folder in (self.database.parent, *self._folders.values()):
            for draft in folder.glob(".*.tmp*"):
                with suppress(FileNotFoundError):
                    is_abandoned = abs(time.time() - draft.stat().st_mtime) > _ABANDONED_SECONDS
                    is_ours = folder == self._beside or draft.name[1:].startswith(
                        self.database.stem
                    )
                    if is_abandoned and is_ours:
                        draft.unlink()
        return old

    def _next_name(self) -> str:
        with closing(_reading(self.database)) as db:
            ids = db.execute("SELECT value FROM schedule_notes WHERE name = ?", (ID_NOTE,))
        number = max((each.number for each in self.all()), default=0) + 1
        return "-".join((self.database.stem, _stamp(), f"n{number}", *(each for (each,) in ids)))


def _reading(file: Path) -> SqliteDatabase:
    return open_despite_full_disk(file, reading_options(file))


def _copy_and_check(source: Path, target: Path) -> None:
    """Copy a database into the empty file `target`, and leave no side files beside it."""
    try:
        with (
            closing(_reading(source)) as original,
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
