"""Tells whether a disk can be written, without writing to it."""

import os
from pathlib import Path
from typing import Literal

_FEWEST_BYTES = 256_000  # less than a few commits need


def disk_of(folder: Path) -> os.statvfs_result:
    """Describe the disk that holds the folder, or would hold it. Raises OSError."""
    return os.statvfs(nearest_existing(folder))


def nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.parents) if each.exists())


def disk_fault(folder: Path) -> Literal["read-only", "full"] | None:
    try:
        disk = disk_of(folder)
    except OSError:
        return None
    if disk.f_flag & os.ST_RDONLY:
        return "read-only"
    has_no_bytes = disk.f_blocks and disk.f_bavail * disk.f_frsize < _FEWEST_BYTES
    return "full" if has_no_bytes or (disk.f_files and not disk.f_favail) else None
