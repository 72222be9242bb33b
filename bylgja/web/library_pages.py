"""The page of the URL library, and its forms that add, tag, untag and remove URLs."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bylgja.library import urls as library
from bylgja.model.errors import UsageError
from bylgja.model.text import count_of
from bylgja.web.context import must_be_public, workspace
from bylgja.web.errors import explain
from bylgja.web.parameters import page_from, read_parameters, window

_TAGS_OFFERED = 500
_REJECTIONS_NAMED = 20

pages = Blueprint("library", __name__)


@pages.get("/urls")
def urls(error: str | None = None, unsaved: str = "") -> str:
    params = read_parameters("q", "tag", "limit", "offset")
    counts, text = library.list_tags(workspace()), params["q"] or ""
    found = library.list_urls(workspace(), params["tag"], text=text, **window(params))
    return render_template(
        "urls.html",
        page=page_from(found, params),
        records=library.record_keys(workspace(), found),
        total=library.count_urls(workspace(), params["tag"], text),
        tags=sorted(sorted(counts, key=lambda tag: -counts[tag])[:_TAGS_OFFERED]),
        error=error,
        unsaved=unsaved,
    )


@pages.post("/urls")
def edit_urls() -> ResponseReturnValue:
    """Apply a form. If it is refused, show the page again with the unsaved text."""
    try:
        return _add_urls() if "urls" in request.form else _edit_selected()
    except UsageError as error:
        status, message = explain(error)
        return urls(message, request.form.get("urls", "")), status


def _add_urls() -> ResponseReturnValue:
    lines = [line for line in request.form["urls"].splitlines() if line.strip()]
    if not lines:
        raise UsageError("There is no URL to add. Write one on each line.")
    result = library.add_urls(workspace(), lines, _typed_tags(), public_only=must_be_public)
    if result.added or result.known:
        known = f" The library had {result.known:,} already." if result.known else ""
        flash(f"Added {count_of(result.added, 'URL')}.{known}")
    if not result.rejected:
        return redirect(url_for(".urls"), 303)
    reasons = "\n".join(map(str, result.rejected[:_REJECTIONS_NAMED]))
    _, message = explain(
        UsageError(f"Left out {count_of(len(result.rejected), 'line')}:\n{reasons}")
    )
    return urls(message, "\n".join(each.value for each in result.rejected)), 400


def _edit_selected() -> ResponseReturnValue:
    chosen, verb = _ticked_urls(), request.form.get("verb")
    if not chosen:
        raise UsageError("No URL is ticked. Tick the URLs that you want to change.")
    if verb == "remove":
        done, count = "Removed", library.remove_urls(workspace(), chosen)
    elif verb == "untag":
        done, count = "Untagged", library.untag_urls(workspace(), chosen, _typed_tags())
    else:
        done, count = "Tagged", library.tag_urls(workspace(), chosen, _typed_tags())
    rest = len(set(chosen)) - count
    others = f" {count_of(rest, 'other')} needed no change." if rest else ""
    flash(f"{done} {count_of(count, 'URL')}.{others}")
    return redirect(url_for(".urls", tag=request.args.getlist("tag"), q=request.args.get("q")), 303)


def _ticked_urls() -> list[str]:
    if "every_match" not in request.form:
        return request.form.getlist("url")
    params = read_parameters("q", "tag")
    found = library.list_urls(workspace(), params["tag"], text=params["q"] or "")
    if str(len(found)) != request.form["every_match"]:
        raise UsageError("The library has changed since the page was shown. Select the URLs again.")
    return [each.url for each in found]


def _typed_tags() -> list[str]:
    return [text for text in request.form.getlist("tags") if text.strip()]
