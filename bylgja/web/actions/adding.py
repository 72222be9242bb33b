"""Starts the tasks of "Add a source", for both the dashboard and the API."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from werkzeug.exceptions import TooManyRequests

from bylgja.config.inheritance import ConfigJson
from bylgja.model.runs import RunRequest
from bylgja.web.actions.drafts import (
    DraftRequest,
    SourceChoices,
    SourceDraft,
    checked_request,
    draft_source,
    save_source,
)
from bylgja.web.actions.tasks import WebTask, start_crawl, tasks
from bylgja.web.context import allows_private, workspace

_DRAFT_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Drafting:
    """What a draft's task was asked. A correction also has its draft, and the choices so far."""

    request: DraftRequest
    earlier_id: str | None = None
    choices: SourceChoices | None = None


def start_draft(request: DraftRequest) -> WebTask:
    return _start(Drafting(checked_request(request)), None)


def start_correction(
    draft_id: str, values: Mapping[str, str], choices: SourceChoices | None = None
) -> WebTask:
    earlier = find_draft(draft_id)
    request = checked_request(replace(earlier.request, examples=values))
    return _start(Drafting(request, draft_id, choices), earlier)


def find_draft(draft_id: str) -> SourceDraft:
    draft: SourceDraft = tasks().finished(draft_id, "draft").result
    return draft


def add_source(draft_id: str, choices: SourceChoices) -> tuple[ConfigJson, WebTask | None]:
    """Save the source and start its first crawl, unless too many tasks are running."""
    config = save_source(workspace(), find_draft(draft_id), choices)
    purpose = f"Saved configs/{choices.name}.json."
    if watched := [
        rule.get("field") or f"{rule['on']} records" for rule in config.get("watch", ())
    ]:
        purpose += f" It is watched for: {', '.join(watched)}."
    try:
        return config, start_crawl(workspace(), RunRequest(choices.name), purpose)
    except TooManyRequests:
        return config, None


def _start(asked: Drafting, earlier: SourceDraft | None) -> WebTask:
    work = partial(draft_source, workspace(), asked.request, allows_private(), earlier)
    task = WebTask("draft", asked.request.url, _DRAFT_SECONDS, "Starting.", asked)
    return tasks().start(task, work, reports_progress=True)
