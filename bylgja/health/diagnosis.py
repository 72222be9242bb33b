"""Decides a source's state, with its cause, the evidence and the next step.

These are pure functions of the source's history and the time. Each run is judged by its own status,
and by comparing its item count, field coverage and duration with earlier good runs.
"""

import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import dropwhile
from statistics import median, median_high

from bylgja.health.advice import advice_for
from bylgja.health.early_signs import early_sign
from bylgja.health.history import (
    WHOLE_MODES,
    Expectations,
    SourceHistory,
    is_good,
    is_representative,
    is_trial,
    pages_of,
    size_of,
)
from bylgja.model.causes import crawl_again, crawl_command, next_step, step_for
from bylgja.model.clock import format_duration
from bylgja.model.health import STATES, USUAL_SHARE, Finding, State
from bylgja.model.runs import UNPRICED, Run
from bylgja.model.schedules import held_back_in_words
from bylgja.model.text import count_of

_MOST_FIELDS_NAMED = 3
_FLAGS = {"retry": "--retry-failed", "shallow": "--no-deep-crawl"}

_REQUIRED_SHARE = 0.8
_FAILING_LOSS = 0.5
_WARNING_LOSS = 0.3
# In a small source a few items are a large percentage, so a loss must also reach these counts.
_FEWEST_ITEMS_FAILING = 5
_FEWEST_ITEMS_WARNING = 10
_FEWEST_PAGES_LOST = 3
_FEWEST_PAGES_UNIFORM = 5
_STANDARD_ERRORS = 3
_COVERAGE_ROUNDING = 0.0001
_TIMES_SLOWER = 3
_FEWEST_SECONDS_SLOWER = 5
_FEWEST_RUNS_TIMED = 2


def diagnose(history: SourceHistory, now: datetime) -> Finding:
    """Return the most important finding about the source, which may be that all is well."""
    if history.expected.is_retired:
        return Finding("ok", detail="It is retired.")
    found = list(_findings(history, now))
    # A current problem, such as an invalid config, takes precedence over the results of past runs.
    finding = found[0] if found and found[0].run is None else _worst(found)
    if history.is_disabled:
        if finding:
            return replace(finding, state="warning", detail=f"It is disabled. {finding.detail}")
        return Finding("ok" if history.runs else "never_run", detail="It is disabled.")
    finding = finding or _default_finding(history)
    if (wait := history.wait) and wait.state == "ok":
        return replace(finding, detail=" ".join(filter(None, (finding.detail, wait.detail))))
    return finding


def _findings(history: SourceHistory, now: datetime) -> Iterator[Finding]:
    if error := history.expected.config_error:
        yield Finding("failing", "config", error, step_for("config", history.source))
    if history.running and (stuck := _stuck(history.running, now)):
        yield stuck
    yield from _overdue(history, now)
    if history.queue_delay:
        yield history.queue_delay
    if history.wait and history.wait.is_bad:
        yield history.wait
    for run in history.runs_in_effect():
        if finding := run_finding(history, run):
            yield _with_rerun_hint(history, finding, run)
    for plan in history.plans:
        if plan.is_held_back and plan.next_run_at:
            step = f"To run it before then: bylgja schedule run {shlex.quote(plan.name)}"
            yield Finding("warning", None, held_back_in_words(plan.next_run_at), step)
    if history.wait and history.wait.state == "warning":
        yield history.wait


def _stuck(run: Run, now: datetime) -> Finding | None:
    seconds = (now - run.started_at).total_seconds()
    if seconds <= run.timeout_seconds:
        return None
    detail = (
        f"Run {run.run_id} has been going for {format_duration(seconds)}, past its timeout of "
        f"{format_duration(run.timeout_seconds)}, and blocks other runs."
    )
    step = f"End its process, and run it again. This names the process: {crawl_command(run.source)}"
    return Finding("stuck", "timeout", detail, step)


def _overdue(history: SourceHistory, now: datetime) -> Iterator[Finding]:
    for plan in history.plans:
        if plan.overdue_since:
            late = format_duration((now - plan.overdue_since).total_seconds())
            detail = f"The schedule {plan.name} was due {late} ago, and has not started."
            step = (
                f"Start it with: bylgja schedule run {shlex.quote(plan.name)} --if-due. "
                "See why cron did not with: bylgja health --system"
            )
            yield Finding("overdue", None, detail, step)


def run_finding(history: SourceHistory, run: Run) -> Finding | None:
    """Return the worst finding about one finished run, or None if there is none."""
    step = run.next_step or next_step(run.cause, run)
    reported = Finding(
        "warning", run.cause, run.detail or f"Its run ended as {run.status}.", step, run
    )
    if run.stopped_by == "signal":
        return reported
    baseline = history.baseline(run)
    count = _count_finding(run, (baseline, history.whole_baseline(run)), history.expected)
    fields = _fields_finding(history, run, baseline)
    if not is_good(run):
        if run.mode != "shallow":  # A retry would leave it failing. This also fetches what failed.
            reported = replace(reported, next_step=step.replace("--retry-failed", "--incremental"))
        return _with_comparisons(replace(reported, state="failing"), count, fields)
    if run.status == "partial" and count and count.is_bad:
        # The run's errors, such as a failed listing page, explain the low count.
        return replace(reported, state="failing", detail=f"{reported.detail} {count.detail}")
    earlier_fields = None
    if run.mode in WHOLE_MODES and not is_trial(run):
        earlier = history.last_representative(run)
        if earlier and earlier is not run:
            earlier_fields = _fields_finding(history, earlier, history.baseline(earlier))
    errors = reported if run.status == "partial" else None
    slow = _duration_finding(run, baseline)
    return _worst((count, fields, earlier_fields, errors, early_sign(run), slow))


def _with_comparisons(reported: Finding, count: Finding | None, fields: Finding | None) -> Finding:
    """Add the comparisons with earlier runs to the problem that a bad run reported itself."""
    if reported.cause != "layout_changed":
        return reported
    if fields:
        return replace(reported, detail=f"{fields.detail} {reported.detail}")
    if count and reported.run and reported.run.status == "partial" and not reported.run.error_count:
        # Field coverage is unchanged, so the guard must have held removals.
        return replace(count, state="failing", detail=f"{count.detail} {reported.detail}")
    return reported


def _fields_finding(history: SourceHistory, run: Run, baseline: Sequence[Run]) -> Finding | None:
    """Combine the findings about single fields into one, with the worst state among them."""
    found = sorted(_field_findings(run, baseline, history.expected), key=_rank)
    if not found:
        return None
    details = [str(each.detail) for each in found[:_MOST_FIELDS_NAMED]]
    if len(found) > len(details):
        details.append(f"And {len(found) - len(details)} more.")
    return replace(found[0], detail=" ".join(details))


def _with_rerun_hint(history: SourceHistory, finding: Finding, run: Run) -> Finding:
    """Add the crawl command that clears the finding, for a user who may have fixed the cause.

    That user may already have tested the fix with a limited run, which does not clear the state.
    """
    latest = history.last_attempt or run
    if latest.run_id != run.run_id and latest.status == "success":
        flag = "-n" if is_trial(latest) else _FLAGS.get(latest.mode)
        flag = flag or ("a limit" if latest.stopped_by else None)
        if flag and finding.is_bad:
            hint = f"A later run with {flag} went well, but only a whole one clears this"
            return replace(finding, next_step=f"{finding.next_step}. {hint}: {crawl_again(run)}")
    if run.cause == "config":
        return replace(finding, next_step=f"{finding.next_step}. Then: {crawl_again(run)}")
    return finding


def _default_finding(history: SourceHistory) -> Finding:
    if not history.runs:
        if history.running:
            return Finding("never_run", detail="Its first run is under way.")
        return Finding("never_run", None, "It has not run yet.", crawl_command(history.source))
    if advice := advice_for(history):
        if advice.is_overrun:
            return Finding("warning", "slow", advice.reason, advice.next_step)
        return Finding("ok", None, advice.reason, advice.next_step)
    return Finding("ok")


def _worst(findings: Iterable[Finding | None]) -> Finding | None:
    return min(filter(None, findings), key=_rank, default=None)


def _rank(finding: Finding) -> int:
    return STATES.index(finding.state)


def _count_finding(
    run: Run, baselines: Iterable[Sequence[Run]], expected: Expectations
) -> Finding | None:
    """Return a finding if the run found too few items.

    The lowest baseline is used, because that of a rarely used mode may predate a real decline.
    """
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
    if expected.has_window:
        return None
    usual = min((median_high(map(size_of, runs)) for runs in baselines if runs), default=0)
    state: State
    if usual - size >= _FEWEST_ITEMS_FAILING and size < usual * _failing_share(expected):
        state = "failing"
    elif usual - size >= _FEWEST_ITEMS_WARNING and size < usual * (1 - _WARNING_LOSS):
        state = "warning"
    else:
        return None
    detail = f"{found}, where its runs used to find {usual:,}."
    return Finding(state, "few_items", detail, next_step("few_items", run), run)


def _field_findings(run: Run, baseline: Sequence[Run], expected: Expectations) -> Iterator[Finding]:
    """Yield a finding for each field that has a problem.

    A shallow run reads no detail pages, so it has no such findings.
    """
    if run.mode == "shallow" or not pages_of(run):
        return
    # Library runs crawl different URLs each time, so they are not compared with each other.
    representative = [] if run.mode == "library" else list(filter(is_representative, baseline))
    for name in run.coverage:
        before = [each for each in representative if name in each.coverage]
        if verdict := _field_verdict(name, run, before, expected):
            state, detail = verdict
            yield Finding(state, "layout_changed", detail, next_step("layout_changed", run), run)


def _duration_finding(run: Run, baseline: Sequence[Run]) -> Finding | None:
    """Return a warning if the run was unusually slow, allowing for any extra requests it made."""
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
    if not run.records_held:
        # An incremental run reads the pages that changed, such as those of sold-out products, so
        # they are no fair sample. The guard has let them through, and the others are as they were.
        unread = run.records_skipped / (run.records_skipped + pages_of(run))
        share += unread * ((usual if before else 1) - share)
    fell = f"{name} was filled in {usual:.0%} of records, now {share:.0%}."
    is_read = run.mode != "library" or name in expected.page_names
    is_required = is_read and name in expected.rules.required_fields
    if is_required and share + _sampling_margin(run, _REQUIRED_SHARE) < _REQUIRED_SHARE:
        filled = (
            fell if usual >= _REQUIRED_SHARE else f"{name} is filled in {share:.0%} of records."
        )
        return "failing", f"{filled} health.required_fields asks for {_REQUIRED_SHARE:.0%}."
    if not before or name in expected.changeable_names:
        return None
    at_best = share + _sampling_margin(run, min(usual, USUAL_SHARE))
    if (usual - run.coverage[name]) * pages_of(run) >= min(
        _FEWEST_PAGES_LOST, run.records_held or math.inf
    ):
        # As in the guard, a loss that was stored is measured against all pages, filled or not.
        least = usual * _failing_share(expected)
        if not run.records_held:
            least = usual + _failing_share(expected) - 1 - _COVERAGE_ROUNDING
        is_sell_out = any(each.startswith(f"{name} {UNPRICED}") for each in run.warnings)
        if usual >= USUAL_SHARE and at_best < least and (run.records_held or not is_sell_out):
            return "failing", fell
        if usual - at_best >= _WARNING_LOSS and run.records_held not in (1, 2):
            return "warning", fell
    if not expected.has_window and _turned_uniform(name, run, before):
        return "warning", f"{name} used to vary, and now has one value in every record."
    return None


def _turned_uniform(name: str, run: Run, before: Sequence[Run]) -> bool:
    """Return whether a field that used to vary now has the same value in every record."""
    if name not in run.uniform_fields or _is_sample(run) or pages_of(run) < _FEWEST_PAGES_UNIFORM:
        return False
    # Leave out the runs since the field became uniform. Otherwise they would soon outnumber those
    # in which it varied.
    earlier = list(dropwhile(lambda each: name in each.uniform_fields, before))
    varied = sum(
        name not in each.uniform_fields and each.coverage[name] >= USUAL_SHARE
        for each in earlier
        if pages_of(each) > 1
    )
    return varied > 0 and 2 * varied >= len(earlier)


def _sampling_margin(run: Run, share: float) -> float:
    """Return how far the run's coverage may fall below a true `share` by chance.

    The margin is 0 unless the run read only a sample of the source's pages.
    """
    if not _is_sample(run):
        return 0
    return _STANDARD_ERRORS * math.sqrt(share * (1 - share) / pages_of(run))


def _is_sample(run: Run) -> bool:
    return run.records_skipped > 0 or (is_trial(run) and run.stopped_by is not None)


def _failing_share(expected: Expectations) -> float:
    """Return the share of the baseline below which a run is failing.

    A source that raises `health.max_loss` for the guard gets the same tolerance here.
    """
    return 1 - max(_FAILING_LOSS, expected.rules.max_loss)
