"""Creates files with the right owner and mode, and replaces them atomically.

A new file inherits from its folder: root gives it to the folder's owner, and it is group-writable
if the folder is. One run with `sudo` therefore never locks out the user that cron runs as.
"""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from bylgja.system.signals import exit_on_signals


def make_folder(folder: Path) -> None:
    """Create `folder` and its missing parents."""
    if folder.is_dir():
        return
    make_folder(folder.parent)
    try:
        folder.mkdir()
    except FileExistsError:
        if not folder.is_dir():
            raise
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        _inherit_from_folder(descriptor, folder.parent)
    finally:
        os.close(descriptor)


def open_shared(path: Path, flags: int) -> int:
    """Open `path` and return its descriptor. Create the file and its folder if they are missing."""
    with suppress(FileNotFoundError):
        return os.open(path, flags)
    make_folder(path.parent)
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        return os.open(path, flags)
    _inherit_from_folder(descriptor, path.parent)
    return descriptor


@contextmanager
def replacing(path: Path, mode: int | None = None, is_new: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` atomically if the block succeeds.

    It gets the owner and, unless `mode` is given, the mode of the file that it replaces. Its `name`
    is its temporary path, for writers that need to open it themselves. With `is_new`, an existing
    `path` is left alone and FileExistsError is raised. SIGTERM leaves no temporary file.
    """
    with exit_on_signals(), _draft_of(path, mode, is_new) as file:
        yield file


def write_whole(path: Path, content: bytes, mode: int | None = None, is_new: bool = False) -> None:
    """Write one of the user's own files as `replacing` does.

    It also deletes the temporary files that a killed process left of this file and of its copies.
    That lists the folder, so use `replacing` in a folder that holds thousands of files.
    """
    _delete_abandoned_drafts(path.resolve())
    with replacing(path, mode, is_new) as file:
        with suppress(OSError):  # a file system without locks
            fcntl.flock(file, fcntl.LOCK_EX)
        file.write(content)


def _delete_abandoned_drafts(path: Path) -> None:
    """A draft whose writer is still alive is locked, and is left alone."""
    name = re.compile(rf"\.{re.escape(path.name[:100])}(?:\.\w+\.bak)?\.[0-9a-f]{{8}}\.tmp")
    for draft in path.parent.glob(".*.tmp"):
        if name.fullmatch(draft.name):
            with suppress(OSError), draft.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                draft.unlink()


@contextmanager
def _draft_of(path: Path, mode: int | None, is_new: bool) -> Iterator[BinaryIO]:
    path = path if is_new else path.resolve()
    # The dots keep cron, logrotate and `configs/*.json` from reading the unfinished file.
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "wb", opener=lambda *_: open_shared(draft, os.O_WRONLY)) as file:
            with suppress(FileNotFoundError, PermissionError):
                old = path.stat()
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
            if mode is not None:
                os.fchmod(file.fileno(), mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if is_new:
                path.hardlink_to(draft)
            else:
                draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def edited_at(file: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(file.stat().st_mtime, UTC)
    except (OSError, ValueError, OverflowError):
        return None


def _inherit_from_folder(descriptor: int, folder: Path) -> None:
    parent, made = folder.stat(), os.fstat(descriptor)
    if parent.st_mode & stat.S_ISVTX:  # a public folder such as /tmp passes nothing on
        return
    shared = parent.st_mode & (0o075 if stat.S_ISDIR(made.st_mode) else 0o064)
    with suppress(PermissionError):  # not in the group, or a file system without owners
        if parent.st_mode & stat.S_IWGRP:
            os.fchmod(descriptor, stat.S_IMODE(made.st_mode) | shared)
        os.fchown(descriptor, parent.st_uid if os.geteuid() == 0 else -1, parent.st_gid)
