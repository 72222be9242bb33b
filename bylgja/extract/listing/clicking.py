"""Describes the pages that only the browser can come to: by steps, or by clicks on Next."""

from collections.abc import Sequence
from dataclasses import replace

from selectolax.lexbor import LexborNode

from bylgja.extract.html.tree import Node
from bylgja.extract.listing.controls import clickable, is_switched_off
from bylgja.extract.templates import fill_text
from bylgja.model.extraction import Step
from bylgja.model.fetching import BrowserStep, Interaction, Request
from bylgja.model.records import Values


def with_steps(request: Request, steps: Sequence[BrowserStep], values: Values) -> Request:
    """Return the request with a source's steps, whose values have their placeholders filled in."""
    if not steps:
        return request
    filled = (replace(each, value=each.value and fill_text(each.value, values)) for each in steps)
    return replace(request, interaction=Interaction(tuple(filled)))


def next_click(step: Step, selector: str, found: Sequence[Node], has_link: bool) -> Request | None:
    """Return the request for the page behind the Next button, or None if it is not to be clicked.

    `found` is what the selector matches. After steps or a click, even a link is clicked, because
    the window may hold a state that is not in the URL.
    """
    done = step.request.interaction
    # Where links have led to this page, a Next without one only marks the end.
    if done is None and (has_link or step.number):
        return None
    buttons = (clickable(node) for node in found if isinstance(node, LexborNode))
    if all(map(is_switched_off, buttons)):
        return None
    done = done or Interaction()
    following = replace(done, next_selector=selector, clicks=done.clicks + 1)
    return replace(step.request, interaction=following)
