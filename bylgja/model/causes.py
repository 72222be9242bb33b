"""The next step for each cause of trouble, and the runs that end without a crawl's own result."""

import shlex
from dataclasses import replace

from bylgja.model import clock
from bylgja.model.runs import DEFAULT_TIMEOUT_SECONDS, ERRORS_KEPT, Cause, Run, RunError, Stop

_NEXT_STEPS: dict[Cause | None, str] = {
    None: "Run it again; it takes the pages not reached first: {crawl}",
    "zero_items": (
        "Check the URL and the listing's selectors in {config} with: bylgja preview --source "
        "{source}. After a redesign: bylgja repair --source {source}"
    ),
    "layout_changed": (
        "Find new selectors for {config} with: bylgja repair --source {source}. "
        "Or, if the loss is real: {crawl} --accept"
    ),
    "wrong_values": (
        "Compare the examples with the site. If they are misread, correct the fields in {config}, "
        "or try: bylgja repair --source {source}. If they are right: {crawl} --accept"
    ),
    "incomplete_listing": (
        "Check the listing's paging in {config} with: bylgja preview --source {source}"
    ),
    "few_items": "Check the listing's paging in {config}. If the site shrank: {crawl} --accept",
    "rate_limited": "Lower request.rate_limit in {config}, and later: {crawl} --retry-failed",
    "blocked": (
        "The site is refusing the crawler. Wait, lower request.rate_limit or check request.headers "
        "in {config}, and crawl again. If the pages are right as they are: {crawl} --accept"
    ),
    "login_failed": "Check request.login in {config} and its variables in .env, then: {crawl} -n 1",
    "robots": (
        "robots.txt forbids it. Ask the site's owner, or change the URLs in {config}, then: {crawl}"
    ),
    "unreachable": "Check that the site answers from this machine, then: {crawl} --retry-failed",
    "timeout": "Give it longer, or just run it again to go on: {crawl} --timeout {longer}",
    "crash": "Look in the source's log and at the machine's memory, then: {crawl}",
    "config": "Mend {config}, and check it with: bylgja validate",
    "storage": "Mend the disk, folder or database that the error names, then: bylgja db check",
    "slow": "See whether it lasts, and what the site answered, with: bylgja runs --source {source}",
}


def next_step(cause: Cause | None, run: Run) -> str:
    step = step_for(cause, run.source, run.timeout_seconds)
    return step.replace(crawl_command(run.source), crawl_again(run))


def crawl_again(run: Run) -> str:
    return "bylgja crawl --library" if run.mode == "library" else crawl_command(run.source)


def step_for(
    cause: Cause | None, source: str, timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> str:
    return _NEXT_STEPS[cause].format(
        source=shlex.quote(source),
        config=f"configs/{source}.json",
        crawl=crawl_command(source),
        longer=clock.format_duration(2 * timeout_seconds),
    )


def crawl_command(source: str) -> str:
    return f"bylgja crawl --source {shlex.quote(source)}"


def skipped(run: Run, detail: str, advice: str | None = None) -> Run:
    """Return `run` as skipped. `detail` says why, and `advice` becomes its next step."""
    return replace(run, status="skipped", finished_at=clock.now(), detail=detail, next_step=advice)


def failed(run: Run, cause: Cause | None, detail: str, stopped_by: Stop | None = None) -> Run:
    """Return `run` as failed for a reason outside the crawl itself."""
    return replace(
        run,
        status="failed",
        finished_at=clock.now(),
        stopped_by=stopped_by,
        complete=False,
        cause=cause,
        detail=detail,
        next_step=next_step(cause, run),
        errors=(RunError(None, cause or "signal", detail), *run.errors)[:ERRORS_KEPT],
        error_count=run.error_count + 1,
    )
