"""The Atom feed of changes. `access` lets a request in by the feed's own token."""

import io
from dataclasses import replace

from flask import Blueprint, Response, request

from bylgja.data.event_formats import write_atom
from bylgja.data.events import list_events
from bylgja.model import clock
from bylgja.web.context import workspace
from bylgja.web.parameters import event_query_of, read_parameters, refuse_unknown_parameters

_PARAMETERS = ("source", "field", "kind", "key", "since", "limit")

pages = Blueprint("feed", __name__)


@pages.get("/changes.atom")
def changes() -> Response:
    refuse_unknown_parameters((*_PARAMETERS, "token"))
    query = replace(event_query_of(read_parameters(*_PARAMETERS)), with_record=True)
    events = list_events(workspace(), query)[::-1]
    body = io.BytesIO()
    write_atom(body, events, query.sources, events[0].change.at if events else clock.now())
    response = Response(body.getvalue(), content_type="application/atom+xml; charset=utf-8")
    response.add_etag()
    response.make_conditional(request)
    return response
