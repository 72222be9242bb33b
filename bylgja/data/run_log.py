"""Finds a run's lines in its source's log, rotated or not."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.model.runs import Run

_FIRST_LINES = 300
_LAST_LINES = 200
_FILE_TIME_SLACK = timedelta(minutes=1)  # a file's time may lag the clock


@dataclass(frozen=True, slots=True)
class LogLines:
    file: Path
    first: tuple[str, ...] = ()
    left_out: int = 0  # between `first` and `last`
    last: tuple[str, ...] = ()
    fault: str | None = None  # why the log cannot be read


def run_log(workspace: Workspace, run: Run) -> LogLines:
    """All of a short log; of a long one, its start and its end."""
    file = workspace.log_dir / f"{run.source}.log"
    lines = _lines_of(run, file)
    try:
        first = tuple(islice(lines, _FIRST_LINES))
        numbered = deque(enumerate(lines), _LAST_LINES)
    except (OSError, EOFError, zlib.error) as error:
        return LogLines(file, fault=getattr(error, "strerror", None) or str(error))
    left_out = numbered[0][0] if numbered else 0
    return LogLines(file, first, left_out, tuple(line for _, line in numbered))


def _lines_of(run: Run, file: Path) -> Iterator[str]:
    mark = f" run={run.run_id}".encode()
    for part in _oldest_first(file):
        if part.stat().st_mtime < (run.started_at - _FILE_TIME_SLACK).timestamp():
            continue
        with gzip.open(part) if part.suffix == ".gz" else part.open("rb") as opened:
            yield from (line.decode(errors="replace").rstrip() for line in opened if mark in line)


def _oldest_first(file: Path) -> list[Path]:
    """The log and what logrotate made of it, numbered or dated."""
    name = re.compile(rf"{re.escape(file.name)}([.-][0-9]+)?(\.gz)?")
    beside = file.parent.iterdir() if file.parent.exists() else ()
    parts = [each for each in beside if name.fullmatch(each.name)]
    return sorted(parts, key=lambda part: (part.stat().st_mtime, part == file))
