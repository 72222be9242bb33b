"""Loads a source's recent runs, and selects those that decide its state and its baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from bylgja.crawl.endings import crashed
from bylgja.model import clock
from bylgja.model.health import Finding, HealthRules
from bylgja.model.runs import Mode, Run
from bylgja.store.store import Store

WHOLE_MODES: tuple[Mode, ...] = ("full", "incremental")
BASELINE_RUNS = 10
RUNS_MEASURED = 20

_MOST_FAILED_PAGES_IGNORED = 2
_MINOR_ERROR_SHARE = 0.1
_REPRESENTATIVE_PAGES = 100

_MODES: tuple[Mode, ...] = ("full", "incremental", "shallow", "library")


@dataclass(frozen=True, slots=True)
class Expectations:
    """The parts of a source's config that its health depends on."""

    rules: HealthRules = field(default_factory=HealthRules)
    changeable_names: frozenset[str] = frozenset()  # optional and volatile fields
    page_names: frozenset[str] = frozenset()
    is_enabled: bool = True
    is_retired: bool = False
    is_watched: bool = False
    has_window: bool = False  # its requests hold dates, so its runs are not alike
    config_error: str | None = None  # why the source cannot be crawled


@dataclass(frozen=True, slots=True)
class SourceSchedule:
    """An enabled schedule that crawls the source."""

    name: str
    mode: Mode
    max_items: int | None
    interval_seconds: float
    next_run_at: datetime | None = None
    overdue_since: datetime | None = None
    is_held_back: bool = False  # the clock was set back to before runs that have already started
    retries: int = 0
    retry_delay_seconds: float = 0
    wait: Finding | None = None  # set if a turn of the source waits for a slot


@dataclass(frozen=True, slots=True)
class SourceHistory:
    """Everything that is needed to diagnose one source."""

    source: str
    # Recent finished runs, newest first, without skipped and `--retry-failed` runs.
    runs: tuple[Run, ...] = ()
    expected: Expectations = Expectations()
    plans: tuple[SourceSchedule, ...] = ()
    running: Run | None = None
    last_attempt: Run | None = None  # like the first of `runs`, but it may be a retry
    last_success_at: datetime | None = None
    bad_from: int | None = None  # the sequence number at which its open incident starts
    # When each page that is still due was held or failed. Loaded only if values were held.
    due_times: tuple[datetime, ...] = ()
    queue_delay: Finding | None = None  # set if no worker has taken its queued run in time

    @property
    def is_disabled(self) -> bool:
        """Whether the config is disabled and no enabled schedule crawls the source."""
        return not (self.expected.is_enabled or self.plans)

    @property
    def wait(self) -> Finding | None:
        return next((plan.wait for plan in self.plans if plan.wait), None)

    def runs_in_effect(self) -> Iterator[Run]:
        """Yield the runs that no later run has superseded, newest first."""
        for position, run in enumerate(self.runs):
            if not any(self._supersedes(later, run) for later in self.runs[:position]):
                yield run

    def baseline(self, run: Run) -> list[Run]:
        """Return the good runs before `run` that have the same mode and item limit.

        If there are none of its own mode, a full run is compared with incremental runs, and an
        incremental run with full ones.
        """
        alike = [each for each in self._good_before(run) if each.mode == run.mode]
        return alike[:BASELINE_RUNS] or self.whole_baseline(run)

    def whole_baseline(self, run: Run) -> list[Run]:
        """Return the good full and incremental runs before `run`, if it is of either mode."""
        good = self._good_before(run) if run.mode in WHOLE_MODES else []
        return [each for each in good if each.mode in WHOLE_MODES][:BASELINE_RUNS]

    def last_representative(self, run: Run) -> Run | None:
        """Return the newest good run, up to and including `run`, that is representative."""
        earlier = (each for each in self.runs if each.sequence <= run.sequence)
        for each in earlier:
            if each.mode in WHOLE_MODES and is_good(each) and not is_trial(each):
                if is_representative(each):
                    return each
                if each.accepted:
                    break
        return None

    def _good_before(self, run: Run) -> list[Run]:
        """Return the earlier good runs with the same item limit, back to the last `--accept`.

        Runs made while the source was in a bad state are left out, so that a lasting problem never
        becomes the baseline. A run that did not reach its `-n` limit was not cut short, so it is
        also compared with runs that had no limit.
        """
        caps = {run.max_items, None} if is_trial(run) and not run.stopped_by else {run.max_items}
        good: list[Run] = []
        for each in self.runs:
            counts = not is_trial(each) or (is_trial(run) and each.max_items == run.max_items)
            if counts and is_good(each) and each.sequence <= run.sequence:
                good.append(each)
                if each.accepted:
                    break
        is_reset = bool(good and good[-1].accepted)
        until = run.sequence
        if self.bad_from and not (is_reset and good[-1].sequence >= self.bad_from):
            until = min(until, self.bad_from)
        return [each for each in good if each.sequence < until and each.max_items in caps]

    def _supersedes(self, later: Run, earlier: Run) -> bool:
        """Return whether the result of `later` replaces that of `earlier`."""
        if is_trial(later):
            return False
        if held_values(earlier) and not (held_values(later) or self._has_cleared(later, earlier)):
            return False
        if is_trial(earlier):
            return True
        if earlier.mode != "library":
            return later.mode in WHOLE_MODES or later.mode == earlier.mode
        # Each library schedule crawls its own URLs, so another schedule's run says nothing about
        # them.
        if any(plan.name == earlier.schedule for plan in self.plans):
            return later.mode == "library" and later.schedule in (None, earlier.schedule)
        return later.mode != "shallow"

    def _has_cleared(self, later: Run, earlier: Run) -> bool:
        """Return whether `later` has shown that the records which `earlier` held are right."""
        held_urls = {example.url for each in earlier.suspects for example in each.examples}
        if later.suspects or not is_good(later) or any(e.url in held_urls for e in later.errors):
            return False
        if later.accepted or not later.stopped_by:  # Without a limit, it fetched all that was due.
            return True
        if (later.stopped_by, later.max_items) != (earlier.stopped_by, earlier.max_items):
            return False
        ended_at = earlier.finished_at or earlier.started_at
        return not any(earlier.started_at <= at <= ended_at for at in self.due_times)


def held_values(run: Run) -> bool:
    """Return whether the run went wrong, and held records for their values."""
    return run.cause == "wrong_values" or (bool(run.suspects) and not is_good(run))


def is_trial(run: Run) -> bool:
    """Return whether the run had a manual `-n` limit or was stopped by a signal.

    Such a trial run cannot show that the source is healthy.
    """
    return run.stopped_by == "signal" or (run.max_items is not None and run.schedule is None)


def is_good(run: Run) -> bool:
    """Return whether the run succeeded, or had problems on only a few pages."""
    if run.status != "partial" or run.stopped_by in ("timeout", "signal", "crash"):
        return run.status == "success"
    if run.cause in ("wrong_values", "incomplete_listing"):
        return False
    size = size_of(run)
    tolerated = max(_MOST_FAILED_PAGES_IGNORED, _MINOR_ERROR_SHARE * (size + run.error_count))
    return (
        run.records_held <= _MOST_FAILED_PAGES_IGNORED
        and run.error_count <= tolerated
        and run.records_held + run.error_count < size
    )


def is_representative(run: Run) -> bool:
    """Return whether the run read enough pages for its coverage to represent the whole source."""
    return pages_of(run) > 0 and pages_of(run) >= min(run.records_skipped, _REPRESENTATIVE_PAGES)


def size_of(run: Run) -> int:
    """Return the number of items that the run stored, skipped as fresh or filtered out."""
    return run.records_processed + run.records_skipped + run.records_filtered


def pages_of(run: Run) -> int:
    """Return the approximate number of pages that the run's coverage was measured on."""
    return run.records_processed + run.records_held


def histories(
    store: Store,
    expected: Mapping[str, Expectations],
    plans: Mapping[str, Sequence[SourceSchedule]],
) -> list[SourceHistory]:
    """Load the history of each source in `expected`, from one snapshot of the database."""
    with store.snapshot():
        incidents, late = store.alerts.incidents(), queue_delays(store)
        running = {run.source: run for run in store.runs.running()}
        found = []
        for name, expectations in expected.items():
            known = SourceHistory(
                name,
                expected=expectations,
                plans=tuple(plans.get(name, ())),
                running=running.get(name),
                bad_from=incidents[name].first_run if name in incidents else None,
                queue_delay=late.get(name),
            )
            found.append(_with_runs(store, known))
        return found


def queue_delays(store: Store) -> dict[str, Finding]:
    """Return a finding for each source whose entry could have started over 20 minutes ago."""
    if not (entries := store.queue.entries()):
        return {}
    from bylgja.queue.entries import is_free  # most workspaces have no queue
    from bylgja.schedule.due import LOOK_BACK

    found, now = {}, clock.now()
    for entry in reversed(entries):
        if now - entry.due_at > LOOK_BACK and is_free(store, entry.source):
            late = clock.format_duration((now - entry.due_at).total_seconds())
            detail = f"Its run has been in the queue for {late}, and no worker has taken it."
            step = "See whether Redis and the workers are up with: bylgja health --system"
            found[entry.source] = Finding("overdue", None, detail, step)
    return found


def _with_runs(store: Store, known: SourceHistory) -> SourceHistory:
    name, running = known.source, known.running
    runs = _load_runs(store, known)
    # A user with read-only access cannot record a crash, but must still see it.
    if running and not store.is_writable and not store.locks.is_held(name):
        runs.append(crashed(running))
        running = None
    by_id = {run.run_id: run for run in runs if run.status not in ("running", "skipped")}
    ended = sorted(by_id.values(), key=lambda run: run.sequence, reverse=True)
    successes = [run for run in runs[:RUNS_MEASURED] if run.status == "success"]
    successes = successes or store.runs.recent(name, 1, status="success")
    return replace(
        known,
        runs=tuple(run for run in ended if run.mode != "retry"),
        running=running,
        due_times=_due_times(store, name) if any(map(held_values, ended)) else (),
        last_attempt=next(iter(ended), None),
        last_success_at=successes[0].finished_at if successes else None,
    )


def _due_times(store: Store, source: str) -> tuple[datetime, ...]:
    return tuple(row.at for row in store.checkpoints.of(source) if "entry" in row.payload)


def _load_runs(store: Store, known: SourceHistory) -> list[Run]:
    """Load the latest runs, and add older ones for each mode that has too few among them."""
    name, limit = known.source, max(RUNS_MEASURED, known.expected.rules.alert_after)
    runs = store.runs.recent(name, limit)
    if len(runs) < limit:
        return runs
    oldest = runs[-1].sequence
    ended = (run for run in runs if run.status not in ("running", "skipped"))
    have = Counter(run.mode for run in ended if not is_trial(run))
    commonest = max(_MODES, key=lambda mode: have[mode])
    for mode in _MODES:
        if (lacking := (limit if mode == commonest else BASELINE_RUNS + 1) - have[mode]) > 0:
            runs += store.runs.outcomes(name, mode, lacking, before=oldest)
        if known.bad_from:
            runs += store.runs.outcomes(name, mode, BASELINE_RUNS, before=known.bad_from)
    if known.bad_from:  # However many later runs have not reached the records that it held.
        runs += store.runs.recent(name, 1, first_sequence=known.bad_from, cause="wrong_values")
    return runs
