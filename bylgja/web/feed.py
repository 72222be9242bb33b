"""The Atom feed of changes. `access` lets a request in by the feed's own token."""

import io

from flask import Blueprint, Response, request

from bylgja.data.event_formats import write_atom
from bylgja.data.events import EventQuery, matching_events
from bylgja.model import clock
from bylgja.web.context import read_parameters, refuse_unknown_parameters, workspace

_PARAMETERS = ("source", "field", "kind", "key", "since", "limit")

pages = Blueprint("feed", __name__)


@pages.get("/changes.atom")
def changes() -> Response:
    refuse_unknown_parameters((*_PARAMETERS, "token"))
    params = read_parameters(_PARAMETERS)
    query = EventQuery(
        params["source"],
        keys=() if params["key"] is None else (params["key"],),
        kind=params["kind"],
        since=params["since"],
        limit=params["limit"],
        fields=params["field"],
        with_record=True,
    )
    with matching_events(workspace(), query) as found:
        events = list(found)[::-1]
    body = io.BytesIO()
    write_atom(body, events, query.sources, events[0].change.at if events else clock.now())
    response = Response(body.getvalue(), content_type="application/atom+xml; charset=utf-8")
    response.add_etag()
    response.make_conditional(request)
    return response
