"""Stores and queries the summary of each run. Runs are ordered by `id`, never by their times."""

import json
from datetime import datetime

from bylgja.model import clock
from bylgja.model.runs import RUN_KEYS, Cause, Mode, Run, RunError, Status, Suspect
from bylgja.store.database import Database, Row, marks
from bylgja.store.encoding import storable, time_from, time_text, to_json
from bylgja.store.schedules import Claims

_WRITTEN = (*RUN_KEYS, "records_processed")
_JSON = ("coverage", "uniform_fields", "warnings", "errors", "suspects")
_UNDO_NOTE = "undo:"  # with an undo's id, the name of the note that holds the undone run's id
_LARGEST_INTEGER = 2**63 - 1
_DELETED_AT_ONCE = 200  # so that pruning needs little room on a full disk
_SAVE = (
    f"INSERT INTO runs ({', '.join(_WRITTEN)}) VALUES ({marks(_WRITTEN)}) ON CONFLICT (run_id) "
    f"DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _WRITTEN)}"
)
_SELECT = f"SELECT id, {', '.join(RUN_KEYS)} FROM runs"


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, run: Run) -> None:
        """Store the run, replacing any run with the same id."""
        values = run.as_json() | {"coverage": dict(run.coverage)}
        with self._db.transaction():
            self._db.execute(_SAVE, [_column(name, values[name]) for name in _WRITTEN])

    def get(self, run_id: str) -> Run | None:
        rows = self._db.execute(f"{_SELECT} WHERE run_id = ?", (storable(run_id),))
        return _run_from(rows[0]) if rows else None

    def starting_with(self, prefix: str, limit: int) -> list[Run]:
        """Return the runs whose id starts with `prefix`."""
        start = storable(prefix)
        rows = self._db.execute(
            f"{_SELECT} WHERE run_id >= ? AND run_id < ? ORDER BY run_id LIMIT ?",
            (start, f"{start}\U0010ffff", limit),
        )
        return list(map(_run_from, rows))

    def running(self) -> list[Run]:
        return list(map(_run_from, self._db.execute(f"{_SELECT} WHERE status = 'running'")))

    def recent(
        self,
        source: str | None = None,
        limit: int = 20,
        schedule: str | None = None,
        since: datetime | None = None,
        status: Status | None = None,
        *,
        cause: Cause | None = None,
        first_sequence: int | None = None,
        before_sequence: int | None = None,
        with_undos: bool = False,
    ) -> list[Run]:
        """Return runs, newest first. `since` is compared with their start time.

        An undo says nothing about the site, so it is left out unless `with_undos` is set.
        """
        tests = {
            "source = ?": source,
            "schedule = ?": schedule,
            "started_at >= ?": time_text(since),
            "status = ?": status,
            "cause = ?": cause,
            "mode <> ?": None if with_undos else "undo",
        }
        given: dict[str, object] = {
            clause: storable(value) for clause, value in tests.items() if value is not None
        }
        if first_sequence is not None:
            given["id >= ?"] = first_sequence
        if before_sequence is not None:
            given["id < ?"] = before_sequence
        where = f"WHERE {' AND '.join(given)}" if given else ""
        rows = self._db.execute(
            f"{_SELECT} {where} ORDER BY id DESC LIMIT ?",
            (*given.values(), min(limit, _LARGEST_INTEGER)),
        )
        return list(map(_run_from, rows))

    def begun_since(self, source: str, moment: datetime, limit: int = 20) -> list[Run]:
        """Return the runs that really began since then, newest first.

        An earlier run that a wrong clock dated after `moment` is left out.
        """
        found, has_same_clock = [], clock.is_ahead(moment)
        for run in self.recent(source, limit):
            if run.started_at >= moment and (has_same_clock or not clock.is_ahead(run.started_at)):
                found.append(run)
            elif run.status != "skipped":  # which may be stored long after it began
                break
        return found

    def outcomes(self, source: str, mode: Mode, limit: int, before: int | None = None) -> list[Run]:
        """Return the newest finished runs of a mode, except skipped ones and manual `-n` runs.

        `before` is a sequence number.
        """
        earlier = "AND id < ?" if before else ""
        rows = self._db.execute(
            f"{_SELECT} WHERE source = ? AND mode = ? {earlier} "
            "AND status NOT IN ('running', 'skipped') "
            "AND (max_items IS NULL OR schedule IS NOT NULL) "
            "ORDER BY id DESC LIMIT ?",
            (storable(source), mode, *([before] if before else []), limit),
        )
        return list(map(_run_from, rows))

    def last_whole_success(self, source: str) -> Run | None:
        """Return the newest run that read every listing and every due page, and held nothing.

        A run dated in the future is passed over, since its time cannot start a range of dates.
        """
        rows = self._db.execute(
            f"{_SELECT} WHERE source = ? AND status = 'success' AND complete <> 0 "
            "AND mode IN ('full', 'incremental') AND records_held = 0 AND started_at <= ? "
            "ORDER BY id DESC LIMIT 1",
            (storable(source), _latest_credible()),
        )
        return _run_from(rows[0]) if rows else None

    def undo_ids(self, source: str) -> set[str]:
        sql = "SELECT run_id FROM runs WHERE source = ? AND mode = 'undo'"
        return {run_id for (run_id,) in self._db.execute(sql, (storable(source),))}

    def save_undo(self, undo: Run, undone_run_id: str) -> None:
        with self._db.transaction():
            self.save(undo)
            Claims(self._db).set_note(_UNDO_NOTE + undo.run_id, undone_run_id)

    def undone_ids(self, source: str) -> set[str]:
        """Return the runs that stand undone. Undoing an undo takes its run out of these again."""
        rows = self._db.execute(
            "SELECT run_id, value FROM runs JOIN schedule_notes ON name = ? || run_id "
            "WHERE source = ? AND mode = 'undo' ORDER BY id DESC",
            (_UNDO_NOTE, storable(source)),
        )
        undone: set[str] = set()
        for undo_id, run_id in rows:
            if undo_id not in undone:
                undone.add(run_id)
        return undone

    def forget_undos(self, source: str) -> None:
        """Call this before deleting the source's runs."""
        for undo_id in self.undo_ids(source):
            self._db.write("DELETE FROM schedule_notes WHERE name = ?", _UNDO_NOTE + undo_id)

    def last_id(self) -> int:
        """Return a number that increases with each new run."""
        return int(self._db.execute("SELECT coalesce(max(id), 0) FROM runs")[0][0])

    def sources(self) -> list[str]:
        """Return every source that has a run."""
        names = [""]
        # Look each source up in the index, because DISTINCT would read every run.
        sql = "SELECT source FROM runs WHERE source > ? ORDER BY source LIMIT 1"
        while rows := self._db.execute(sql, names[-1:]):
            names.append(rows[0][0])
        return names[1:]

    def prune(self, before: datetime) -> int:
        """Delete the runs that started before that time, and return how many there were.

        Each source keeps its last crawl, its last successful crawl, and its undos, without which
        their events would pass for those of a crawl. With nothing to delete, nothing is written.
        """
        deleted = 0
        for source in self.sources():
            last = (*self.recent(source, 1), *self.recent(source, 1, status="success"))
            kept = [run.sequence for run in last]
            sql = (
                "SELECT id FROM runs WHERE source = ? AND id <= ? AND status <> 'running' "
                f"AND mode <> 'undo' AND id NOT IN ({marks(kept)}) ORDER BY id LIMIT ?"
            )
            values = (source, self._last_old(source, before), *kept, _DELETED_AT_ONCE)
            while ids := [number for (number,) in self._db.execute(sql, values)]:
                self._db.write(f"DELETE FROM runs WHERE id IN ({marks(ids)})", *ids)
                self._db.shrink_log()
                deleted += len(ids)
        return deleted

    def _last_old(self, source: str, before: datetime) -> int:
        """Return the last sequence number of the old runs that precede all the recent ones.

        A run that a wrong clock dated is thus pruned along with its neighbours.
        """
        [(first_recent,)] = self._db.execute(
            "SELECT min(id) FROM runs WHERE source = ? AND started_at >= ? AND started_at <= ?",
            (source, time_text(before), _latest_credible()),
        )
        [(last,)] = self._db.execute(
            "SELECT max(id) FROM runs WHERE source = ? AND started_at < ? AND id < ?",
            (source, time_text(before), first_recent or _LARGEST_INTEGER),
        )
        return int(last or 0)


def _latest_credible() -> str:
    return clock.iso(clock.now() + clock.TOLERANCE)


def _column(name: str, value: object) -> object:
    if name in _JSON:
        return to_json(value)
    if isinstance(value, int):
        return min(int(value), _LARGEST_INTEGER)
    return storable(value) if isinstance(value, str) else value


def _run_from(row: Row) -> Run:
    values = dict(zip(("sequence", *RUN_KEYS), row, strict=True))
    # One call parses these columns, because `stats` and `health` read hundreds of runs.
    text = f"[{','.join(values[name] for name in _JSON)}]"
    coverage, uniform, warnings, errors, suspects = json.loads(text)
    values.update(
        started_at=time_from(values["started_at"]),
        finished_at=time_from(values["finished_at"]),
        complete=bool(values["complete"]),
        accepted=bool(values["accepted"]),
        coverage=coverage,
        uniform_fields=tuple(uniform),
        warnings=tuple(warnings),
        errors=tuple(RunError(**error) for error in errors),
        suspects=tuple(map(Suspect.from_json, suspects)),
    )
    return Run(**values)
