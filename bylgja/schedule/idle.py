"""Lets a wake with nothing due exit before it loads anything. Keep imports light.

A note says that nothing is due in a span of time, given files with a certain digest. It can only
spare work: whenever it is missing, damaged or in doubt, the database decides.
"""

import json
import os
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import blake2b
from pathlib import Path

from bylgja import __version__
from bylgja.config.schedule.host_zone import ZONE_FILE, ZONES_DIR, host_zone
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.system.files import open_shared

REVIEW = "+health"  # the note of the watchdog's look at health; no schedule has this name

_LONGEST_QUIET = timedelta(days=1)
_MOST_BYTES = 2_000_001  # a longer file is refused anyway


def inputs_digest(workspace: Workspace) -> str:
    """Changes with anything that the schedules' times depend on."""
    digest = blake2b(repr((__version__, workspace.database, host_zone(workspace))).encode())
    with suppress(OSError):
        digest.update(str((ZONES_DIR / "UTC").stat().st_ino).encode())  # new with each tzdata
    configs = sorted(workspace.configs_dir.glob("*.json"))
    for file in (ZONE_FILE, workspace.env_file, workspace.schedule_file, *configs):
        content = None
        with suppress(OSError), file.open("rb") as opened:
            content = opened.read(_MOST_BYTES)
        digest.update(repr((file.name, content)).encode())
    return digest.hexdigest()


def is_quiet(workspace: Workspace, name: str | None, stamp: str = "") -> bool:
    """Whether the schedule, or with no name the watchdog, is known to have nothing to do.

    `stamp` is whatever else the note depends on, and was added to its digest.
    """
    try:
        digest, since, until = json.loads(_quiet_file(workspace, name).read_bytes())
        is_current = since <= clock.iso(clock.now()) < until
        return bool(is_current and digest == inputs_digest(workspace) + stamp)
    except (OSError, ValueError, TypeError):
        return False


def note_quiet(
    workspace: Workspace, name: str | None, digest: str, until: datetime | None = None
) -> None:
    now = clock.now()
    longest = now + _LONGEST_QUIET
    note = [digest, clock.iso(now), clock.iso(min(until or longest, longest))]
    _write(_quiet_file(workspace, name), json.dumps(note))


def loop_name(schedule: str) -> str:
    """Of the lock that keeps an `every` schedule's runs from overlapping, and its holder's note."""
    return f"schedule:{schedule}"


def note_watchdog_seen(workspace: Workspace) -> None:
    _write(_folder(workspace) / "watchdog-seen", clock.iso(clock.now()))


def watchdog_seen_at(workspace: Workspace) -> datetime | None:
    """When cron's watchdog line or `scheduler` last made a pass on this machine."""
    try:
        return clock.parse_time((_folder(workspace) / "watchdog-seen").read_text("ascii"))
    except (OSError, ValueError):
        return None


def _folder(workspace: Workspace) -> Path:
    return workspace.data_dir / "wakes"


def _quiet_file(workspace: Workspace, name: str | None) -> Path:
    return _folder(workspace) / blake2b(repr(name).encode(), digest_size=12).hexdigest()


def _write(file: Path, text: str) -> None:
    """In place and unsynced, for speed: a torn note reads as none."""
    flags = os.O_WRONLY | os.O_NOFOLLOW
    with suppress(OSError), os.fdopen(open_shared(file, flags), "wb") as opened:
        opened.write(text.encode())
        opened.truncate()
