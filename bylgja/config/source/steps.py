"""Builds and checks a source's `steps`."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from bylgja.config.keypath import KeyMessages
from bylgja.config.schema import choice_fault
from bylgja.config.source import Source
from bylgja.config.source.placeholders import names_in
from bylgja.model.errors import Problem
from bylgja.model.fetching import BrowserStep

_ACTIONS: tuple[Literal["fill", "select", "click", "wait"], ...] = (
    "fill",
    "select",
    "click",
    "wait",
)


def build_step(part: Mapping[str, Any]) -> BrowserStep:
    action = next((each for each in _ACTIONS if each in part), _ACTIONS[-1])
    value = part.get("value")
    text = value if value is None or isinstance(value, str) else json.dumps(value)
    return BrowserStep(action, part.get(action, "*"), text, part.get("optional", False))


def urls_with_several_pages(source: Source) -> set[str]:
    """Return the URLs at which steps lead to different pages, so that the URL identifies none."""
    uses = Counter(origin.url for origin in source.origins)
    return {
        origin.url
        for origin in source.origins
        if origin.steps and (uses[origin.url] > 1 or names_in([s.value for s in origin.steps]))
    }


def step_problems(source: Source, document: Mapping[str, Any]) -> Iterator[Problem]:
    for number, part in enumerate(document.get("sources", ())):
        for key, message in _faults(source, part):
            yield Problem(source.file, f"sources[{number}].steps{key}", message)
    if not (source.listing or source.key) and urls_with_several_pages(source):
        message = (
            "the steps give several records at one URL, so all their values identify them, and one "
            'that changes counts as a new record. Name the fields that identify it in "key".'
        )
        yield Problem(source.file, "key", message, is_warning=True)


def _faults(source: Source, origin: Mapping[str, Any]) -> KeyMessages:
    steps = origin.get("steps", ())
    if steps and origin.keys() & {"sitemap", "feed", "format"}:
        yield "", "are done on an HTML page, not on a sitemap, a feed or a file. Remove them."
    elif steps and source.render_mode == "static":
        yield "", 'need a browser. Set "render_mode": "playwright".'
    for number, step in enumerate(steps):
        action = build_step(step).action
        if fault := choice_fault(_ACTIONS, step):
            yield f"[{number}]", fault
        elif action in ("fill", "select") and "value" not in step:
            what = "text to type" if "fill" in step else "value or label of an option"
            yield f"[{number}].value", f"is missing. Add the {what}."
        elif action in ("click", "wait") and "value" in step:
            yield f"[{number}].value", f'does nothing with "{action}". Remove it.'
