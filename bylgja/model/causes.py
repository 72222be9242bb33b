"""What to do about each cause of trouble."""

import shlex
from dataclasses import replace

from bylgja.model import clock
from bylgja.model.runs import ERRORS_KEPT, Cause, Run, RunError, Stop

_NEXT_STEPS: dict[Cause | None, str] = {
    None: "Run it again; it takes the pages not reached first: {crawl}",
    "zero_items": "Check the URL and the listing's selectors in {config}, then: {crawl} -n 5",
    "layout_changed": (
        "Mend the selectors in {config} and crawl again, or, if the loss is real: {crawl} --accept"
    ),
    "few_items": "Check the listing's paging in {config}. If the site shrank: {crawl} --accept",
    "rate_limited": "Lower request.rate_limit in {config}, and later: {crawl} --retry-failed",
    "blocked": (
        "The site is refusing the crawler. Wait, lower request.rate_limit or check request.headers "
        "in {config}, and crawl again. If the pages are right as they are: {crawl} --accept"
    ),
    "login_failed": "Check request.login in {config} and its variables in .env, then: {crawl} -n 1",
    "robots": "robots.txt forbids it. Ask the site's owner, or change the URLs in {config}",
    "unreachable": "Check that the site answers from this machine, then: {crawl} --retry-failed",
    "timeout": "Give it longer, or just run it again to go on: {crawl} --timeout {longer}",
    "crash": "Look in the source's log and at the machine's memory, then: {crawl}",
    "config": "Mend {config}, and check it with: bylgja validate",
    "storage": "Free some disk space or mend the folder's owner, then: bylgja db check",
    "slow": "Compare its runs with: bylgja runs --source {source}",
}


def next_step(cause: Cause | None, run: Run) -> str:
    source = shlex.quote(run.source)
    return _NEXT_STEPS[cause].format(
        source=source,
        config=f"configs/{run.source}.json",
        crawl=f"bylgja crawl --source {source}",
        longer=clock.format_duration(2 * run.timeout_seconds),
    )


def failed(run: Run, cause: Cause | None, detail: str, stopped_by: Stop | None = None) -> Run:
    """`run`, ended by something outside the crawl itself."""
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
