"""Decides a run's status, its cause and the next step, from what it has counted."""

import json
from dataclasses import replace

from bylgja.config.source import Source
from bylgja.crawl.guard.doubts import FAULT_WORDS, RULE_KINDS
from bylgja.crawl.guard.rules import product_fields
from bylgja.crawl.job import Job
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import TARGET_WORDS
from bylgja.fetch import certificates
from bylgja.model import clock
from bylgja.model.causes import crawl_again, next_step
from bylgja.model.records import Value
from bylgja.model.runs import Cause, Run, Status
from bylgja.model.text import count_of, shorten

_SUSPECTS_SHOWN = 3
_MOST_HELD_IN_A_SUCCESS = 2  # So few held records, among more good ones, are only a warning.

_CAUSE_OF_ERROR: dict[str, Cause] = {
    "rate_limited": "rate_limited",
    "blocked": "blocked",
    "login_failed": "login_failed",
    "robots": "robots",
    "timeout": "timeout",
    "too_large": "config",
    "missing_extra": "config",
    "bad_row": "layout_changed",
    "offsite": "config",
    "private_address": "config",
    "browser": "config",
    "step": "layout_changed",
    "parse": "layout_changed",
    "no_fields": "layout_changed",
    "required": "layout_changed",
    "key": "layout_changed",
    "link": "layout_changed",
    "filter_field": "layout_changed",
    "filter": "config",
    "transform": "config",
    "empty_page": "layout_changed",
    "incomplete_listing": "incomplete_listing",
    "lost_end": "incomplete_listing",
}
# For these errors, the usual next step of their cause would mislead.
_ADVICE_ON_ERROR = {
    "filter": "Correct the config's filter, or the type of a field that it compares",
    "transform": "Correct the function that the config's transform names",
    "timeout": "If the site is just slow, raise request.timeout",
    "http_error": "The site is up. Check that URL, and the config's method, body and headers",
    "too_large": "If the pages or files are rightly that large, raise request.max_bytes",
    "step": "Open the page in a browser, and correct that step or selector in the config",
    "private_address": "Check that URL, and where its name and its redirects lead",
    "missing_extra": "Install the extra with that command",
    "bad_row": "Look at that line of the file. Until it is mended, no record is removed",
}


def status_of(run: Run, stats: RunStats, source: Source) -> Status:
    done = stats.processed + stats.skipped + stats.filtered
    is_held = stats.held and (stats.held > _MOST_HELD_IN_A_SUCCESS or stats.held >= done)
    # Wrong values on a fifth of the pages read are no exception, however few those pages are.
    is_held = is_held or bool(stats.suspects and 5 * stats.held > stats.pages)
    is_held = is_held or any(kind in RULE_KINDS for _, kind in stats.suspects)
    is_flawless = not (stats.errors or is_held or run.stopped_by in ("timeout", "signal"))
    if done:
        return "success" if is_flawless else "partial"
    may_be_empty = source.may_be_empty or run.mode == "retry"
    return "success" if is_flawless and may_be_empty else "failed"


def finished_run(run: Run, stats: RunStats, job: Job) -> Run:
    """Return `run` with its final counts and status, and its cause if it was not a success."""
    status = status_of(run, stats, job.source)
    run = replace(
        stats.applied_to(run),
        status=status,
        finished_at=clock.now(),
        complete=run.complete and status != "failed",
    )
    run = replace(run, warnings=run.warnings + tuple(stats.unmatched_fields()))
    if status == "success":
        held = (f"{_about_held(stats)} They stay due.",) if stats.held else ()
        return replace(run, warnings=run.warnings + held)
    # The next step after a retry of library URLs must name the library too.
    like = replace(run, mode="library") if job.is_library else run
    cause, detail, step = _explained(like, stats)
    if cause == "layout_changed" and set(product_fields(job.source)) == set(job.source.field_names):
        step = (  # It has no selector that `repair` could mend.
            f"See what the page gives with: bylgja preview --source {run.source} --url URL. If its "
            f"shop needs selectors, give it a config of its own. If the loss is real: "
            f"{crawl_again(like)} --accept"
        )
    return replace(run, cause=cause, detail=detail, next_step=step or next_step(cause, like))


def _explained(run: Run, stats: RunStats) -> tuple[Cause | None, str, str | None]:
    """Return the cause, the evidence, and a next step if the cause's usual one does not fit."""
    if stats.held and stats.held >= run.error_count:
        if 2 * _count_misdirected(stats) > stats.held:
            return _explained_redirects(run, stats)
        is_blocked = 2 * stats.held_blocked > stats.held
        is_wrong = stats.held_for_values and 2 * stats.held_for_values >= stats.held_pages
        reason: Cause = "wrong_values" if is_wrong else "layout_changed"
        return "blocked" if is_blocked else reason, _about_held(stats), None
    if run.stopped_by == "signal":
        return None, "A signal stopped it. What it had fetched is stored.", None
    if run.stopped_by == "timeout":
        limit = clock.format_duration(run.timeout_seconds)
        stuck = stats.first_errors.get("stuck")
        where = f" It was stuck reading {stuck.url}." if stuck else ""
        return "timeout", f"It reached its timeout of {limit}.{where}", None
    if stats.errors:
        return _about_errors(run, stats)
    for topic in ("robots", "offsite", "gone", "gone_when"):
        if stats.notes[topic]:
            cause: Cause = "robots" if topic == "robots" else "zero_items"
            return cause, f"Nothing was stored. {stats.about(topic)}", None
    if run.mode == "library" and not run.requests:
        step = "Add one with: bylgja urls add URL. See the routes with: bylgja urls list"
        return "zero_items", "No library URL is routed to it.", step
    return "zero_items", f"The listing gave no items{stats.empty_sample}.", None


def _count_misdirected(stats: RunStats) -> int:
    return sum(suspect.count for suspect in stats.misdirected.values())


def _explained_redirects(run: Run, stats: RunStats) -> tuple[Cause, str, str]:
    kind = max(stats.misdirected, key=lambda each: stats.misdirected[each].count)
    config, crawl = f"configs/{run.source}.json", crawl_again(run)
    if kind in ("login", "consent"):
        advice = f"Set request.login, or the site's cookie in request.cookies, in {config}"
        return "blocked", _about_held(stats), f"{advice}. Then: {crawl} --retry-failed"
    step = f"Open the example in a browser. Once the site is mended: {crawl} --retry-failed"
    if kind in ("shared", "unrelated"):
        step += (
            f". If that page means that an item is gone, describe it with gone_when in {config}. "
            f"If it is the right page: {crawl} --accept"
        )
    return "wrong_values", _about_held(stats), step


def _about_errors(run: Run, stats: RunStats) -> tuple[Cause, str, str | None]:
    # A few failed pages must not hide a listing that stopped early.
    first_in_line = (each for each in ("incomplete_listing", "lost_end") if stats.error_kinds[each])
    kind = next(first_in_line, stats.error_kinds.most_common(1)[0][0])
    first = stats.first_errors[kind]
    cause = _CAUSE_OF_ERROR.get(kind, "unreachable")
    detail = f"{count_of(run.error_count, 'error')}, such as {first.url}: {first.message}"
    if stats.held:
        detail += f" {_about_held(stats)}"
    if kind == "private_address" and run.mode == "library":  # The URL is at fault, not a config.
        step = "Check where the URL leads. If it is not wanted: bylgja urls remove URL"
        return "unreachable", detail, f"{step}. See each URL's result with: bylgja urls list"
    if kind == "lost_end":
        shorter = f"If the list really is shorter: {crawl_again(run)} --accept"
        return cause, detail, f"{next_step(cause, run)}. {shorter}"
    if kind == "parse":
        step = (
            f"Look at the saved page: it is not what configs/{run.source}.json expects. If its "
            f"columns or keys were renamed: bylgja repair --source {run.source}. Then"
        )
        return cause, detail, f"{step}: {crawl_again(run)} --retry-failed"
    advice = _ADVICE_ON_ERROR.get(kind) or certificates.advice_in(first.message)
    return cause, detail, advice and f"{advice}. Then: {crawl_again(run)} --retry-failed"


def _about_suspects(stats: RunStats) -> str:
    suspects = sorted(stats.suspects.values(), key=lambda each: -each.count)
    held = stats.held_pages - _count_misdirected(stats)
    sentences = [f"Held {count_of(held, 'record')}{stats.held_sample}."]
    for suspect in suspects[:_SUSPECTS_SHOWN]:
        example = suspect.examples[0]
        stored, read = (_quoted(each) for each in (example.stored, example.read))
        values = f"read {read}" if example.stored is None else f"stored {stored}, read {read}"
        sentences.append(
            f"On {suspect.count:,} of {count_of(stats.pages, 'page')}, {suspect.field} "
            f"{FAULT_WORDS[suspect.kind]} ({values} at {example.url})."
        )
    return " ".join(sentences)


def _quoted(value: Value) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 80)


def _about_held(stats: RunStats) -> str:
    parts = [
        f"Held {count_of(suspect.count, 'record')} whose URL redirects to {TARGET_WORDS[kind]} "
        f"({suspect.examples[0].url} leads to {suspect.examples[0].read})."
        for kind, suspect in stats.misdirected.items()
    ]
    if stats.suspects:
        parts.append(_about_suspects(stats))
    if stats.held_for_loss:
        fields = ", ".join(
            f"{name} on {count:,} of {stats.pages:,}"
            for name, count in sorted(stats.held_fields.items(), key=lambda p: (-p[1], p[0]))
        )
        is_blocked = stats.held_blocked == stats.held_for_loss
        why = "block pages came in their place" if is_blocked else "usual fields are missing"
        if stats.suspects:  # These records are in the count that it gave.
            parts.append(f"For {stats.held_for_loss:,} of the held records, {why}: {fields} pages.")
        else:
            held = count_of(stats.held_for_loss, "record")
            parts.append(f"Held {held}, because {why}: {fields} pages{stats.held_sample}.")
    if stats.held_removals:
        held = count_of(stats.held_removals, "record")
        parts.append(f"Held the removal of {held}, too large a share of the source.")
    if stats.held_for_empty_page:
        held = count_of(stats.held_for_empty_page, "record")
        parts.append(f"Held the removal of {held}: a listing page that had items is now empty.")
    return " ".join(parts)
