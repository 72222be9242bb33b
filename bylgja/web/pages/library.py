"""The page that lists the URL library, and the forms that edit it."""

from flask import Blueprint, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from bylgja.library import urls
from bylgja.model.errors import UsageError
from bylgja.model.text import count_of
from bylgja.web.context import workspace
from bylgja.web.errors import explain
from bylgja.web.parameters import page_from, read_parameters, window

_TAGS_OFFERED = 500
_REJECTIONS_NAMED = 20

pages = Blueprint("library", __name__)


@pages.get("/urls")
def listing(error: str | None = None, unsaved: str = "") -> str:
    params = read_parameters(("tag", "limit", "offset"))
    counts = urls.list_tags(workspace())
    return render_template(
        "urls.html",
        page=page_from(urls.list_urls(workspace(), params["tag"], **window(params)), params),
        total=urls.count_urls(workspace(), params["tag"]),
        tags=sorted(sorted(counts, key=lambda tag: -counts[tag])[:_TAGS_OFFERED]),
        error=error,
        unsaved=unsaved,
    )


@pages.post("/urls")
def edit() -> ResponseReturnValue:
    """Apply a form. If it is refused, show the page again with the unsaved text."""
    try:
        return _add() if "urls" in request.form else _edit_selected()
    except UsageError as error:
        status, message = explain(error)
        return listing(message, request.form.get("urls", "")), status


def _add() -> ResponseReturnValue:
    lines = [line for line in request.form["urls"].splitlines() if line.strip()]
    if not lines:
        raise UsageError("There is no URL to add. Write one on each line.")
    result = urls.add_urls(workspace(), lines, _typed_tags())
    if result.added or result.known:
        known = f" The library had {result.known:,} already." if result.known else ""
        flash(f"Added {count_of(result.added, 'URL')}.{known}")
    if not result.rejected:
        return redirect(url_for(".listing"), 303)
    reasons = "\n".join(map(str, result.rejected[:_REJECTIONS_NAMED]))
    _, message = explain(
        UsageError(f"Left out {count_of(len(result.rejected), 'line')}:\n{reasons}")
    )
    return listing(message, "\n".join(each.value for each in result.rejected)), 400


def _edit_selected() -> ResponseReturnValue:
    chosen, verb = request.form.getlist("url"), request.form.get("verb")
    if not chosen:
        raise UsageError("No URL is ticked. Tick the URLs that you want to change.")
    if verb == "remove":
        done, count = "Removed", urls.remove_urls(workspace(), chosen)
    elif verb == "untag":
        done, count = "Untagged", urls.untag_urls(workspace(), chosen, _typed_tags())
    else:
        done, count = "Tagged", urls.tag_urls(workspace(), chosen, _typed_tags())
    flash(f"{done} {count_of(count, 'URL')}.")
    return redirect(url_for(".listing", tag=request.args.getlist("tag")), 303)


def _typed_tags() -> list[str]:
    return [text for text in request.form.getlist("tags") if text.strip()]
