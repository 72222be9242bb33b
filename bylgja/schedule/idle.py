"""The idle check, which lets a wake with nothing due exit early. Keep the imports light.

A cache file records that nothing is due until a certain time, for files with a certain digest.
If it is missing, damaged or out of date, the wake goes on and the database decides.
"""

import os
from contextlib import suppress
from datetime import datetime, timedelta
from hashlib import blake2b
from pathlib import Path

from bylgja import __version__
from bylgja.config.inheritance import read_config
from bylgja.config.schedule.host_zone import ZONE_FILE, ZONES_DIR, host_zone
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import ConfigError, StorageError
from bylgja.system import cache
from bylgja.system.files import open_shared

# A schedule's name cannot contain `+`, so these cannot clash with one.
WATCHDOG = "+watchdog"
HEALTH_CHECK = "+health"
BACKUP = "+backup"

_LONGEST_IDLE = timedelta(days=1)
_MOST_BYTES = 2_000_001  # a longer file is refused anyway


def inputs_digest(workspace: Workspace) -> str:
    """Return a digest of everything that the times of schedules and backups depend on."""
    digest = blake2b(repr((__version__, workspace.database, host_zone(workspace))).encode())
    digest.update(repr((workspace.backup_dir, workspace.setting("BYLGJA_BACKUP_EVERY"))).encode())
    with suppress(OSError):
        digest.update(str((ZONES_DIR / "UTC").stat().st_ino).encode())  # new with each tzdata
    configs = sorted(workspace.configs_dir.glob("*.json"))
    for file in (ZONE_FILE, workspace.env_file, workspace.schedule_file, *configs):
        content = None
        with suppress(OSError), file.open("rb") as opened:
            content = opened.read(_MOST_BYTES)
        digest.update(repr((file.name, content)).encode())
        # Without its NUL bytes, a file in UTF-16 reads like any other.
        if content and file.suffix == ".json" and b'"extends"' in content.replace(b"\0", b""):
            with suppress(ConfigError):
                digest.update(ascii(read_config(file).inherited).encode())
    return digest.hexdigest()


def is_idle(workspace: Workspace, schedule: str) -> bool:
    """Return whether nothing is due, or a running loop with the current files will start it."""
    digest = inputs_digest(workspace)
    if is_cached_idle(workspace, schedule, digest):
        return True
    if is_cached_idle(workspace, loop_name(schedule), digest):
        from bylgja.store.store import open_store

        with suppress(StorageError), open_store(workspace, create=False) as store:
            return store.locks.is_held(loop_name(schedule))
    return False


def is_cached_idle(workspace: Workspace, name: str, digest: str) -> bool:
    """Return whether `cache_idle` was called with this digest, and its time has not run out."""
    match cache.read(_idle_file(workspace, name), digest):
        case [str(since), str(until)]:
            return since <= clock.iso(clock.now()) < until
    return False


def cache_idle(workspace: Workspace, name: str, digest: str, until: datetime | None = None) -> None:
    """Record that `name` has nothing to do until the given time, or for a day at most."""
    now = clock.now()
    longest = now + _LONGEST_IDLE
    span = [clock.iso(now), clock.iso(min(until or longest, longest))]
    cache.write(_idle_file(workspace, name), span, digest)


def loop_name(schedule: str) -> str:
    """Return the name of the lock and of the cache file of an `every` schedule's loop."""
    return f"schedule:{schedule}"


def record_watchdog_pass(workspace: Workspace) -> None:
    """Save the time in a plain file, which `health` can still read after an upgrade."""
    flags = os.O_WRONLY | os.O_NOFOLLOW
    with suppress(OSError), os.fdopen(open_shared(_seen_file(workspace), flags), "wb") as file:
        file.write(clock.iso(clock.now()).encode())
        file.truncate()


def watchdog_seen_at(workspace: Workspace) -> datetime | None:
    """Return when cron's watchdog line or `scheduler` last made a pass on this machine."""
    try:
        return clock.parse_time(_seen_file(workspace).read_text("ascii"))
    except (OSError, ValueError):
        return None


def _seen_file(workspace: Workspace) -> Path:
    return workspace.data_dir / "wakes" / "watchdog-seen"


def _idle_file(workspace: Workspace, name: str) -> Path:
    return workspace.data_dir / "wakes" / blake2b(repr(name).encode(), digest_size=12).hexdigest()
