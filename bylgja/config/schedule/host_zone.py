"""Finds the host's time zone. Every cron wake uses this module: keep imports light."""

from pathlib import Path

from bylgja.config.workspace import Workspace

ZONE_FILE = Path("/etc/localtime")
ZONES_DIR = Path("/usr/share/zoneinfo")
UNNAMED_ZONE = "localtime"  # stands for a ZONE_FILE that is a copy, not a link


def system_zone() -> str:
    """Return the zone in which the cron daemon reads its time fields."""
    if not ZONE_FILE.exists():
        return "UTC"
    if not ZONE_FILE.is_symlink():
        return UNNAMED_ZONE
    _, found, name = str(ZONE_FILE.readlink()).partition("zoneinfo/")
    return plain_name(name) if found else UNNAMED_ZONE


def host_zone(workspace: Workspace) -> str:
    """Return the default zone for schedules: TZ, which containers set, else the system's."""
    name = (workspace.setting("TZ") or "").removeprefix(":").rpartition("zoneinfo/")[2]
    is_known = name[:1].isalpha() and ".." not in name and (ZONES_DIR / name).is_file()
    return plain_name(name) if is_known else system_zone()


def plain_name(zone: str) -> str:
    """Return `UTC` for any of the names of UTC, and other names unchanged."""
    is_utc = zone.removeprefix("Etc/") in ("UTC", "UCT", "GMT", "Universal", "Zulu")
    return "UTC" if is_utc else zone
