"""Checks the free space on the disks that hold the database and the logs."""

from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model.health import STATES, Check, State
from bylgja.system.disk import disk_fault, disk_of

_MEGABYTE = 10**6
# Each row is a state, the fewest free bytes, the smallest free share, and the number of free bytes
# above which the share is ignored.
_LEVELS: tuple[tuple[State, int, float, int], ...] = (
    ("failing", 100 * _MEGABYTE, 0.02, 1000 * _MEGABYTE),
    ("warning", 500 * _MEGABYTE, 0.10, 10_000 * _MEGABYTE),
)
_FEWEST_FILES = 1000
_STEP = "Free some space. Delete old runs, saved pages and backups with: bylgja db prune --keep 1"


def disk_check(workspace: Workspace) -> Check:
    """Return the check of the disk that is in the worst state."""
    folders = [workspace.data_dir, workspace.log_dir]
    if "://" not in workspace.database:
        folders.insert(0, Path(workspace.database).parent)
    return min(map(_check, folders), key=lambda check: STATES.index(check.state))


def _check(folder: Path) -> Check:
    try:
        disk = disk_of(folder)
    except OSError as error:
        return Check("disk", "warning", f"{folder}: {error.strerror}.", "Check the folder's owner.")
    if disk_fault(folder) == "read-only":
        step = "Look for disk errors with `journalctl -k`, and mount it for writing."
        return Check("disk", "failing", f"The disk of {folder} is read-only.", step)
    if disk.f_files and disk.f_favail < _FEWEST_FILES:
        detail = f"The disk of {folder} has room for only {disk.f_favail} more files."
        return Check("disk", "failing", detail, _STEP)
    free, share = disk.f_bavail * disk.f_frsize, disk.f_bavail / max(disk.f_blocks, 1)
    detail = f"The disk of {folder} has {free // _MEGABYTE:,} MB free ({share:.0%})."
    for state, least_bytes, least_share, plenty_bytes in _LEVELS if disk.f_blocks else ():
        if free < least_bytes or (share < least_share and free < plenty_bytes):
            return Check("disk", state, detail, _STEP)
    return Check("disk", "ok", detail)
