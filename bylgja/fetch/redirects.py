"""A request on its way through redirects, and the rules for each hop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from bylgja.fetch import response as headers
from bylgja.fetch.credentials import Jar, basic_authorization
from bylgja.fetch.failures import Fault
from bylgja.fetch.hosts import Scope, server_of, without_credentials
from bylgja.fetch.transport import Answer
from bylgja.model.fetching import Refused, Request
from bylgja.model.text import shorten
from bylgja.model.urls import host_of, is_web, origin_of, resolve

MOST_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_FOR_ONE_ORIGIN = ("Authorization", "Cookie", "Origin", "Referer")

# Picks the URLs that a redirect is not followed to; an empty Page of that URL comes instead.
StopAt = Callable[[str], bool] | None


@dataclass(frozen=True, slots=True)
class Trip:
    """`url` is resolved and has no credentials. `asset` is what a rendered page loads."""

    url: str
    errand: Literal["page", "login", "robots", "asset"]
    session: Jar | None  # None where no secret may go
    from_public: bool
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    visited: tuple[str, ...] = ()
    spent_seconds: float = 0
    is_wanted: Callable[[], bool] = lambda: True


def trip_for(request: Request, session: Jar) -> Trip | Refused:
    url = resolve(request.url)
    if url is None or not is_web(url):
        return _not_web(request.url)
    optional = {
        "Authorization": basic_authorization(url),
        "Content-Type": request.content_type,
        "If-None-Match": request.validators.etag,
        "If-Modified-Since": request.validators.last_modified,
    }
    trip = Trip(
        without_credentials(url),
        "page",
        session,
        request.from_public,
        request.method.upper(),
        {name: value for name, value in optional.items() if value},
        None if request.body is None else request.body.encode(errors="replace"),
    )
    return trip if trip.method == "GET" else unconditional(trip)


def redirected(trip: Trip, answer: Answer, scope: Scope) -> Trip | Fault | Refused | None:
    """The next hop, or why there can be none. None if `answer` is no redirect."""
    if answer.status not in _REDIRECTS:
        return None
    location = headers.location(answer.headers)
    url = location and resolve(location, trip.url)
    if not url:
        return Fault("redirect", f"HTTP {answer.status} names no valid address to go to")
    if not is_web(url):
        return _not_web(url)
    url = without_credentials(url)
    if "#" in trip.url and "#" not in url:
        url += trip.url[trip.url.index("#") :]
    visited = (*trip.visited, trip.url)
    if fault := _runaway(visited, url):
        return fault
    keeps_method = answer.status in (307, 308) or (answer.status < 303 and trip.method != "POST")
    is_downgrade = _is_downgrade(trip.url, url)
    is_elsewhere = origin_of(url) != origin_of(trip.url)
    if (
        keeps_method
        and trip.body
        and is_elsewhere
        and (is_downgrade or not scope.shares_login(url))
    ):
        message = f"a redirect would send the request's body on to {origin_of(url)}"
        return Refused(url, "offsite", message)
    return replace(
        trip,
        url=url,
        session=None if is_downgrade else trip.session,
        from_public=trip.from_public or answer.is_public,
        method=trip.method if keeps_method else "GET",
        headers=_carried_headers(trip, url, keeps_method),
        body=trip.body if keeps_method else None,
        visited=visited,
        spent_seconds=trip.spent_seconds + answer.seconds,
    )


def sent_on_by_script(trip: Trip, page_url: str, departure: Trip) -> Trip | Fault:
    """The next hop, when the page that `trip` led to leaves by a script or a refresh."""
    visited = (*trip.visited, page_url)
    return _runaway(visited, departure.url) or replace(
        departure,
        session=None if _is_downgrade(page_url, departure.url) else trip.session,
        headers={
            name: value for name, value in departure.headers.items() if name == "Content-Type"
        },
        visited=visited,
    )


def unconditional(trip: Trip) -> Trip:
    kept = {name: value for name, value in trip.headers.items() if not name.startswith("If-")}
    return replace(trip, headers=kept)


def offsite(trip: Trip) -> Refused:
    how = "redirected to" if trip.visited else "on"
    message = f"{how} {host_of(trip.url)}, which is not in request.allowed_domains"
    return Refused(trip.url, "offsite", message)


def _runaway(visited: tuple[str, ...], url: str) -> Fault | None:
    if visited.count(url) > 1:  # coming back once is how a site tries out a cookie
        return Fault("redirect", "the redirects go round in a loop")
    if len(visited) > MOST_REDIRECTS:
        return Fault("redirect", f"more than {MOST_REDIRECTS} redirects")
    return None


def _is_downgrade(old_url: str, new_url: str) -> bool:
    return old_url.startswith("https:") and new_url.startswith("http:")


def _carried_headers(trip: Trip, url: str, keeps_method: bool) -> dict[str, str]:
    dropped = [] if keeps_method else ["Content-Type"]
    if origin_of(url) != origin_of(trip.url):
        dropped += _FOR_ONE_ORIGIN
    if _place(url) != _place(trip.url):
        # Another page that is merely older than ours would answer "not modified".
        dropped.append("If-Modified-Since")
    return {name: value for name, value in trip.headers.items() if name not in dropped}


def _place(url: str) -> tuple[str, str]:
    return server_of(url), url.split("/", 3)[3].rstrip("/")


def _not_web(url: str) -> Refused:
    return Refused(url, "scheme", f"{shorten(url, 80)} is not an http or https URL")
