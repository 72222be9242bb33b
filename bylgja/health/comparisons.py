"""Compares one run's count, fields and duration with its baseline and its config's rules."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from statistics import median, median_high

from bylgja.health.history import Expectations, is_telling, is_trial, pages_of, size_of
from bylgja.model.causes import crawl_command, next_step
from bylgja.model.clock import format_duration
from bylgja.model.health import USUAL_SHARE, Finding, State
from bylgja.model.runs import Run
from bylgja.model.text import count_of

_REQUIRED_SHARE = 0.8
_FAILING_LOSS = 0.5
_WARNING_LOSS = 0.3
# Small sources move by large shares, so a loss must also be this many items or pages.
_FEWEST_ITEMS_FAILING = 5
_FEWEST_ITEMS_WARNING = 10
_FEWEST_PAGES_LOST = 3
_FEWEST_PAGES_UNIFORM = 5
_STANDARD_ERRORS = 3
_TIMES_SLOWER = 3
_FEWEST_SECONDS_SLOWER = 5
_FEWEST_RUNS_TIMED = 2


def count_finding(
    run: Run, baselines: Iterable[Sequence[Run]], expected: Expectations
) -> Finding | None:
    """The lowest baseline counts: a rare mode's own may date from before a decline."""
    size, least = size_of(run), expected.rules.min_items
    if run.mode == "library" or run.stopped_by in ("max_items", "timeout") or least == 0:
        return None
    found = f"It found {count_of(size, 'item')}"
    if least and size + run.records_held < least and size != run.max_items:
        step = (
            f"Check the listing's paging in configs/{run.source}.json. If the site shrank, lower "
            f"health.min_items there, then: {crawl_command(run.source)} --accept"
        )
        return Finding(
            "failing", "few_items", f"{found}; health.min_items is {least:,}.", step, run
        )
    usual = min((median_high(map(size_of, runs)) for runs in baselines if runs), default=0)
    state: State
    if usual - size >= _FEWEST_ITEMS_FAILING and size < usual * _kept_share(expected):
        state = "failing"
    elif usual - size >= _FEWEST_ITEMS_WARNING and size < usual * (1 - _WARNING_LOSS):
        state = "warning"
    else:
        return None
    detail = f"{found}, where its runs used to find {usual:,}."
    return Finding(state, "few_items", detail, next_step("few_items", run), run)


def field_findings(run: Run, baseline: Sequence[Run], expected: Expectations) -> Iterator[Finding]:
    """A finding a field. A shallow run reads no page, and so has none."""
    if run.mode == "shallow" or not pages_of(run):
        return
    # Library runs take different URLs each time, so they have nothing to compare with.
    telling = [] if run.mode == "library" else list(filter(is_telling, baseline))
    for name in run.coverage:
        before = [each for each in telling if name in each.coverage]
        if verdict := _field_verdict(name, run, before, expected):
            state, detail = verdict
            yield Finding(state, "layout_changed", detail, next_step("layout_changed", run), run)


def duration_finding(run: Run, baseline: Sequence[Run]) -> Finding | None:
    """A run that had more to fetch is allowed as much more time."""
    alike = [each for each in baseline if each.mode == run.mode]
    if len(alike) < _FEWEST_RUNS_TIMED:
        return None
    seconds = run.duration_seconds or 0
    usual = median(each.duration_seconds or 0 for each in alike)
    allowed = usual * max(1, run.requests / max(1, median(each.requests for each in alike)))
    if seconds < max(_TIMES_SLOWER * allowed, allowed + _FEWEST_SECONDS_SLOWER):
        return None
    detail = f"It took {format_duration(seconds)}, where it usually takes {format_duration(usual)}."
    return Finding("warning", "slow", detail, next_step("slow", run), run)


def _field_verdict(
    name: str, run: Run, before: Sequence[Run], expected: Expectations
) -> tuple[State, str] | None:
    share = run.coverage[name]
    usual = median_high(each.coverage[name] for each in before) if before else 0
    fell = f"{name} was filled in {usual:.0%} of records, now {share:.0%}."
    is_read = run.mode != "library" or name in expected.page_names
    is_required = is_read and name in expected.rules.required_fields
    if is_required and share + _chance(run, _REQUIRED_SHARE) < _REQUIRED_SHARE:
        filled = (
            fell if usual >= _REQUIRED_SHARE else f"{name} is filled in {share:.0%} of records."
        )
        return "failing", f"{filled} health.required_fields asks for {_REQUIRED_SHARE:.0%}."
    if not before or name in expected.changeable_names:
        return None
    at_best = share + _chance(run, min(usual, USUAL_SHARE))
    if (usual - share) * pages_of(run) >= min(_FEWEST_PAGES_LOST, run.records_held or math.inf):
        if usual >= USUAL_SHARE and at_best < usual * _kept_share(expected):
            return "failing", fell
        if usual - at_best >= _WARNING_LOSS and run.records_held not in (1, 2):
            return "warning", fell
    if _turned_uniform(name, run, before):
        return "warning", f"{name} used to vary, and now has one value in every record."
    return None


def _turned_uniform(name: str, run: Run, before: Sequence[Run]) -> bool:
    if name not in run.uniform_fields or _is_sample(run) or pages_of(run) < _FEWEST_PAGES_UNIFORM:
        return False
    # The runs since it turned are left out, or they would soon outvote those that varied.
    earlier = list(dropwhile(lambda each: name in each.uniform_fields, before))
    varied = sum(
        name not in each.uniform_fields and each.coverage[name] >= USUAL_SHARE
        for each in earlier
        if pages_of(each) > 1
    )
    return varied > 0 and 2 * varied >= len(earlier)


def _chance(run: Run, share: float) -> float:
    """How far below a true `share` the run's pages may lie by luck, if they are only a sample."""
    if not _is_sample(run):
        return 0
    return _STANDARD_ERRORS * math.sqrt(share * (1 - share) / pages_of(run))


def _is_sample(run: Run) -> bool:
    return run.records_skipped > 0 or (is_trial(run) and run.stopped_by is not None)


def _kept_share(expected: Expectations) -> float:
    """A source that has loosened the guard is given the same room here."""
    return 1 - max(_FAILING_LOSS, expected.rules.max_loss)
