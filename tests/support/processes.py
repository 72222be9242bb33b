"""What /proc says of the processes that a test started."""

from pathlib import Path


def children_of(pid):
    return [
        int(s.parent.name) for s in Path("/proc").glob("[0-9]*/stat") if _stat(s)[1] == str(pid)
    ]


def is_alive(pid):
    return _stat(Path(f"/proc/{pid}/stat"))[0] not in "ZX"


def _stat(file):
    """The state and the parent's id."""
    try:
        return file.read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return ["X", ""]
