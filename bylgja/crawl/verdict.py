"""How a run ended: its status, its cause, and what to do about it."""

from dataclasses import replace

from bylgja.config.source import Source
from bylgja.crawl.guard.rules import is_negligible
from bylgja.crawl.job import Job
from bylgja.crawl.stats import Findings
from bylgja.model import clock
from bylgja.model.causes import crawl_again, next_step
from bylgja.model.runs import Cause, Run, Status
from bylgja.model.text import count_of

_CAUSE_OF_ERROR: dict[str, Cause] = {
    "rate_limited": "rate_limited",
    "blocked": "blocked",
    "login_failed": "login_failed",
    "robots": "robots",
    "timeout": "timeout",
    "too_large": "config",
    "offsite": "config",
    "private_address": "config",
    "browser": "config",
    "parse": "layout_changed",
    "no_fields": "layout_changed",
    "required": "layout_changed",
    "key": "layout_changed",
    "empty_page": "layout_changed",
}
# Where the usual next step of the error's cause would mislead.
_ADVICE_ON_ERROR = {
    "timeout": "If the site is just slow, raise request.timeout",
    "too_large": "If the pages are rightly that large, raise request.max_bytes",
    "parse": "Look at the saved page: it is not what the config expects",
}


def status_of(run: Run, findings: Findings, source: Source) -> Status:
    done = findings.processed + findings.skipped
    is_held = findings.held and not is_negligible(findings.held, done)
    is_flawless = not (findings.errors or is_held or run.stopped_by in ("timeout", "signal"))
    if done:
        return "success" if is_flawless else "partial"
    may_be_empty = source.health.min_items == 0 or run.mode == "retry"
    return "success" if is_flawless and may_be_empty else "failed"


def judged(run: Run, findings: Findings, job: Job) -> Run:
    """`run`, finished, with its counts and its verdict."""
    status = status_of(run, findings, job.source)
    run = replace(
        findings.onto(run),
        status=status,
        finished_at=clock.now(),
        complete=run.complete and status != "failed",
    )
    if status == "success":
        held = (f"{_about_held(findings)} They stay due.",) if findings.held else ()
        return replace(run, warnings=run.warnings + held)
    # A retry of library URLs is started again as the library's.
    like = replace(run, mode="library") if job.is_library else run
    cause, detail, step = _explained(like, findings)
    return replace(run, cause=cause, detail=detail, next_step=step or next_step(cause, like))


def _explained(run: Run, findings: Findings) -> tuple[Cause | None, str, str | None]:
    """The cause, the evidence, and the next step if the cause's usual one does not fit."""
    if findings.held and findings.held >= run.error_count:
        is_blocked = 2 * findings.held_blocked > findings.held
        return "blocked" if is_blocked else "layout_changed", _about_held(findings), None
    if run.stopped_by == "signal":
        return None, "A signal stopped it. What it had fetched is stored.", None
    if run.stopped_by == "timeout":
        limit = clock.format_duration(run.timeout_seconds)
        stuck = findings.first_errors.get("stuck")
        where = f" It was stuck reading {stuck.url}." if stuck else ""
        return "timeout", f"It reached its timeout of {limit}.{where}", None
    if findings.errors:
        return _about_errors(run, findings)
    for topic in ("robots", "offsite", "gone"):
        if findings.notes[topic]:
            cause: Cause = "robots" if topic == "robots" else "zero_items"
            return cause, f"Nothing was stored. {findings.about(topic)}", None
    return "zero_items", f"The listing gave no items{findings.empty_sample}.", None


def _about_errors(run: Run, findings: Findings) -> tuple[Cause, str, str | None]:
    kind, _ = findings.error_kinds.most_common(1)[0]
    first = findings.first_errors[kind]
    cause = _CAUSE_OF_ERROR.get(kind, "unreachable")
    detail = f"{count_of(run.error_count, 'error')}, such as {first.url}: {first.message}"
    if findings.held:
        detail += f" {_about_held(findings)}"
    advice = _ADVICE_ON_ERROR.get(kind)
    return cause, detail, advice and f"{advice}. Then: {crawl_again(run)} --retry-failed"


def _about_held(findings: Findings) -> str:
    parts = []
    if findings.held_pages:
        fields = ", ".join(
            f"{name} on {count:,} of {findings.pages:,}"
            for name, count in sorted(findings.held_fields.items(), key=lambda p: (-p[1], p[0]))
        )
        held = count_of(findings.held_pages, "record")
        is_blocked = findings.held_blocked == findings.held_pages
        why = "block pages came in their place" if is_blocked else "usual fields are missing"
        parts.append(f"Held {held}, because {why}: {fields} pages{findings.held_sample}.")
    if findings.held_removals:
        held = count_of(findings.held_removals, "record")
        parts.append(f"Held the removal of {held}, too large a share of the source.")
    if findings.held_at_bare_end:
        held = count_of(findings.held_at_bare_end, "record")
        parts.append(f"Held the removal of {held}: a listing page that had items is now empty.")
    return " ".join(parts)
