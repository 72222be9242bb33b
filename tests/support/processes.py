"""What /proc says of the processes that a test started."""

from pathlib import Path


def children_of(pid):
    return [
        int(s.parent.name) for s in Path("/proc").glob("[0-9]*/stat") if _stat(s)[1] == str(pid)
    ]


def descendants_of(pid):
    """The living ones, each before its own children."""
    living = {int(file.parent.name): _stat(file) for file in Path("/proc").glob("[0-9]*/stat")}
    family = [pid]
    for member in family:
        family += [
            each
            for each, (state, parent) in living.items()
            if parent == str(member) and state not in "ZX"
        ]
    return family[1:]


def is_alive(pid):
    return _stat(Path(f"/proc/{pid}/stat"))[0] not in "ZX"


def _stat(file):
    """The state and the parent's id."""
    try:
        return file.read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return ["X", ""]
