"""Says why no config could be written for a page, and what the user can do."""

from difflib import get_close_matches
from itertools import chain

from bylgja.authoring.analysis.values import texts
from bylgja.authoring.inputs import PageError
from bylgja.authoring.new.listing import FIRST_ITEMS, ConfigDraft
from bylgja.authoring.new.plans import Examples, SitePages, error_text
from bylgja.model.errors import BylgjaError
from bylgja.model.text import shorten


def failure(
    site: SitePages, examples: Examples, drafts: list[ConfigDraft], obstacle: str | None = None
) -> BylgjaError:
    """Say why none of the drafts gave a config, and what to do."""
    if obstacle:
        return BylgjaError(error_text(PageError(site.url, obstacle)))
    reasons = ["No list of items with fields was found on the page."]
    advice = "Give a listing's URL, and name a value of its first item with --example FIELD=VALUE."
    if examples and drafts:
        nearest = min(drafts, key=lambda draft: len(draft.missing))
        reasons = [_not_found(name, examples[name][0], drafts) for name in nearest.missing]
        advice = (
            f"Copy each value whole, as the listing or one of its first {FIRST_ITEMS} items "
            "shows it. If a script adds it to the page, add --browser."
        )
        if not any(draft.listing for draft in drafts):
            reasons.append("Only this page was searched: it has no list of two or more items.")
    if site.errors:
        reasons.append(f"Some detail pages could not be used, such as {error_text(site.errors[0])}")
    return BylgjaError("\n".join((*reasons, advice)))


def _not_found(name: str, example: str, drafts: list[ConfigDraft]) -> str:
    samples = chain.from_iterable((*draft.boxes, *draft.pages) for draft in drafts)
    shown = {t for each in samples for t in texts(each.scope).values() if len(t) < 300}
    near = get_close_matches(example[:300], sorted(shown - {example}), n=1)
    hint = f" The nearest text is {shorten(near[0], 100)!r}." if near else ""
    return f"The example {name}={shorten(example, 100)!r} is not on the first items.{hint}"
