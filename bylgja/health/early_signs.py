"""Finds, in a good run, the few bad pages that may be the start of a larger problem."""

import shlex

from bylgja.health.history import WHOLE_MODES, is_good
from bylgja.model.causes import crawl_again
from bylgja.model.health import Finding
from bylgja.model.runs import NEW_DESIGN, Cause, Run
from bylgja.model.text import count_of

_FEWEST_FAILED = 2
_LEAST_SHARE_FAILED = 1 / 3


def early_sign(run: Run) -> Finding | None:
    """Return a warning if the run was good, but some pages look misread or redesigned.

    A failed listing page is a sign too, and so is a large share of failures among the few pages
    that an incremental run requested.
    """
    if not is_good(run) or run.stopped_by == "signal":
        return None
    preview = f"bylgja preview --source {shlex.quote(run.source)} --url"
    if run.suspects:
        suspect = run.suspects[0]
        url, held = suspect.examples[0].url, count_of(run.records_held, "record")
        detail = f"It stored the rest, but held {held} that may be misread, such as {url}."
        step = (
            f"See what is read there with: {preview} {shlex.quote(url)}. "
            f"If it is right: {crawl_again(run)} --accept"
        )
        cause: Cause = "layout_changed" if suspect.kind == "moved" else "wrong_values"
        return Finding("warning", cause, detail, step, run)
    if found := next((each for each in run.warnings if NEW_DESIGN in each), None):
        step = (
            "Each run tries again, and the source fails if the design spreads. "
            f"See what is read there with: {preview} URL"
        )
        return Finding(
            "warning", "layout_changed", f"It stored the rest, but met {found}", step, run
        )
    if run.mode in WHOLE_MODES and run.error_count and not (run.complete or run.stopped_by):
        detail = f"It could not read the whole listing. {run.detail}"
        return Finding("warning", run.cause, detail, run.next_step, run)
    failed = run.error_count + run.records_held
    requested = failed + run.records_processed
    if run.records_skipped and failed >= max(_FEWEST_FAILED, _LEAST_SHARE_FAILED * requested):
        detail = f"{failed} of the {requested} pages that were due could not be stored."
        why = run.detail or " ".join(run.warnings[-1:])
        step = (
            run.next_step or f"Each run tries again. To try now: {crawl_again(run)} --incremental"
        )
        return Finding("warning", run.cause, f"{detail} {why}", step, run)
    return None
