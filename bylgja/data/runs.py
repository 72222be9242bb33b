"""Lists runs, finds one by its id, and reads its lines from the log."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.data.names import checked_sources
from bylgja.model.errors import NotFoundError, UsageError
from bylgja.model.runs import Run, Status
from bylgja.store.store import open_store

_MOST_NAMED = 5
_FIRST_LINES = 300
_LAST_LINES = 200
_FILE_TIME_SLACK = timedelta(minutes=1)  # a file's time may lag the clock


def list_runs(
    workspace: Workspace,
    sources: Sequence[str] = (),
    *,
    status: Status | tuple[Status, ...] | None = None,
    since: datetime | None = None,
    limit: int = 20,
    offset: int = 0,
) -> list[Run]:
    """Return runs, newest first. `status` is one status, or several."""
    statuses = set(status or [None]) if isinstance(status, tuple) else {status}
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        runs = [
            run
            for source in checked_sources(workspace, store, sources) or [None]
            for each in statuses
            for run in store.runs.recent(
                source, offset + limit, since=since, status=each, with_undos=True
            )
        ]
    return sorted(runs, key=lambda run: run.sequence, reverse=True)[offset : offset + limit]


def get_run(workspace: Workspace, run_id: str) -> Run:
    """Return the one run whose id is, or starts with, `run_id`."""
    with open_store(workspace, create=False) as store:
        settle_crashes(workspace, store)
        runs = store.runs.starting_with(run_id.strip().lower(), _MOST_NAMED)
    only_run_id(run_id, [run.run_id for run in runs])
    return runs[0]


def only_run_id(prefix: str, found: Sequence[str]) -> str:
    """Return the one id that was found for `prefix`, or raise UsageError."""
    if not found:
        raise NotFoundError(
            f"No run's id starts with {prefix!r}. Runs are kept for 90 days; list them with: "
            "bylgja runs"
        )
    if len(found) > 1:
        raise UsageError(
            f"Several runs' ids start with {prefix!r}, such as {', '.join(found)}. Type more of "
            "the one you mean."
        )
    return found[0]


@dataclass(frozen=True, slots=True)
class LogLines:
    file: Path
    first: tuple[str, ...] = ()
    left_out: int = 0  # between `first` and `last`
    last: tuple[str, ...] = ()
    fault: str | None = None  # why the log cannot be read


def run_log(workspace: Workspace, run: Run) -> LogLines:
    """Return the run's log lines, including rotated ones; of a long log, only the start and end."""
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
    """Return the log file and its numbered or dated rotations, oldest first."""
    name = re.compile(rf"{re.escape(file.name)}([.-][0-9]+)?(\.gz)?")
    beside = file.parent.iterdir() if file.parent.exists() else ()
    parts = [each for each in beside if name.fullmatch(each.name)]
    return sorted(parts, key=lambda part: (part.stat().st_mtime, part == file))
