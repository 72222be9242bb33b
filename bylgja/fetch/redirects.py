"""Redirects: what each hop keeps of the request before it, and when a chain must end."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from bylgja.fetch.credentials import Jar, basic_authorization
from bylgja.fetch.failures import Failure
from bylgja.fetch.hosts import AllowedHosts, server_of, without_credentials
from bylgja.fetch.response import HttpResponse
from bylgja.model.fetching import Refused, Request, Validators
from bylgja.model.files import FileRule
from bylgja.model.text import shorten
from bylgja.model.urls import canonical, is_web, origin_of, resolve, without_fragment

MAX_REDIRECTS = 10
_REDIRECTS = (301, 302, 303, 307, 308)
_FOR_ONE_ORIGIN = ("Authorization", "Cookie", "Origin", "Referer")
_LARGEST_REFRESH_BYTES = 100_000
_REFRESH = re.compile(rb"""-(?i:equiv\s*=\s*["']?\s*refresh)""")  # A fixed first byte is quick.

# Tests a redirect's target. If it is true, the target is not fetched and its Page has no body.
StopAt = Callable[[str], bool] | None


@dataclass(frozen=True, slots=True)
class Hop:
    """One request in a chain of redirects. `url` is resolved and has no credentials."""

    url: str
    role: Literal["page", "login", "robots", "asset"]  # a rendered page loads assets
    session: Jar | None  # None if the request must carry no secret
    from_public: bool
    method: str = "GET"
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    visited: tuple[str, ...] = ()
    spent_seconds: float = 0
    is_wanted: Callable[[], bool] = lambda: True
    validators: Validators = Validators()
    gave_validators: Callable[[str], bool] = lambda _: False
    file_rule: FileRule | None = None
    is_sitemap: bool = False
    own_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # see `Request`

    @property
    def conditions(self) -> dict[str, str]:
        """The headers that make this hop conditional. Only the URL that gave them gets them."""
        etag, last_modified = self.validators.etag, self.validators.last_modified
        if not ((etag or last_modified) and self.gave_validators(self.url)):
            return {}
        headers = {"If-None-Match": etag, "If-Modified-Since": last_modified}
        return {name: value for name, value in headers.items() if value}


def first_hop(
    request: Request, session: Jar, stored_url: Callable[[str], str] = canonical
) -> Hop | Refused:
    url = resolve(request.url)
    if url is None or not is_web(url):
        return _not_web(request.url)
    optional = {
        "Authorization": basic_authorization(url),
        "Content-Type": request.content_type,
    }
    if request.referrer and origin_of(request.referrer) == origin_of(url):
        optional |= {"Referer": without_fragment(request.referrer), "Origin": origin_of(url)}

    def gave_validators(other: str) -> bool:
        if request.validators.url is None:
            return _page_identity(other) == _page_identity(url)
        return stored_url(other) == request.validators.url

    hop = Hop(
        without_credentials(url),
        "page",
        session,
        request.from_public,
        request.method.upper(),
        {name: value for name, value in optional.items() if value},
        None if request.body is None else request.body.encode(errors="replace"),
        validators=request.validators,
        gave_validators=gave_validators,
        file_rule=request.file_rule,
        is_sitemap=request.purpose == "sitemap",
        own_headers=request.headers,
    )
    return hop if hop.method == "GET" else unconditional(hop)


def may_refresh(response: HttpResponse) -> bool:
    """Whether the page is worth parsing for a `meta` refresh. Few pages are."""
    is_small = response.status == 200 and len(response.body) <= _LARGEST_REFRESH_BYTES
    return is_small and _REFRESH.search(response.body) is not None


def next_hop(
    hop: Hop, response: HttpResponse, hosts: AllowedHosts, refresh: str | None = None
) -> Hop | Failure | Refused | None:
    """Return the hop that a redirect leads to, or why it cannot be followed.

    `refresh` is the target of a page that only refreshes, which counts as a 303. Return None if the
    response is not a redirect.
    """
    status, location = (303, refresh) if refresh else (response.status, response.location)
    if status not in _REDIRECTS:
        return None
    url = location and resolve(location, hop.url)
    if not url:
        return Failure("redirect", f"HTTP {response.status} names no valid address to go to")
    if not is_web(url):
        return _not_web(url)
    url = without_credentials(url)
    if "#" in hop.url and "#" not in url:
        url += hop.url[hop.url.index("#") :]
    visited = (*hop.visited, hop.url)
    if failure := _chain_failure(visited, url):
        return failure
    keeps_method = status in (307, 308) or (status < 303 and hop.method != "POST")
    is_downgrade = _is_downgrade(hop.url, url)
    is_elsewhere = origin_of(url) != origin_of(hop.url)
    if keeps_method and hop.body and is_elsewhere and (is_downgrade or not hosts.shares_login(url)):
        message = f"a redirect would send the request's body on to {origin_of(url)}"
        return Refused(url, "offsite", message)
    return replace(
        hop,
        url=url,
        session=None if is_downgrade else hop.session,
        from_public=hop.from_public or response.is_public,
        method=hop.method if keeps_method else "GET",
        headers=_carried_headers(hop, url, keeps_method),
        body=hop.body if keeps_method else None,
        visited=visited,
        spent_seconds=hop.spent_seconds + response.seconds,
    )


def hop_after_navigation(hop: Hop, page_url: str, navigation: Hop) -> Hop | Failure:
    """Return the next hop when a rendered page navigates away, by a script or a refresh."""
    visited = (*hop.visited, page_url)
    return _chain_failure(visited, navigation.url) or replace(
        navigation,
        session=None if _is_downgrade(page_url, navigation.url) else hop.session,
        headers={
            name: value for name, value in navigation.headers.items() if name == "Content-Type"
        },
        visited=visited,
    )


def unconditional(hop: Hop) -> Hop:
    return replace(hop, validators=Validators())


def _chain_failure(visited: tuple[str, ...], url: str) -> Failure | None:
    if visited.count(url) > 1:  # a site may redirect to the same URL once, to test a cookie
        return Failure("redirect", "the redirects go round in a loop")
    if len(visited) > MAX_REDIRECTS:
        return Failure("redirect", f"more than {MAX_REDIRECTS} redirects")
    return None


def _is_downgrade(old_url: str, new_url: str) -> bool:
    return old_url.startswith("https:") and new_url.startswith("http:")


def _carried_headers(hop: Hop, url: str, keeps_method: bool) -> dict[str, str]:
    dropped = [] if keeps_method else ["Content-Type"]
    if origin_of(url) != origin_of(hop.url):
        dropped += _FOR_ONE_ORIGIN
    return {name: value for name, value in hop.headers.items() if name not in dropped}


def _page_identity(url: str) -> tuple[str, str]:
    return server_of(url), url.split("/", 3)[3].rstrip("/")


def _not_web(url: str) -> Refused:
    return Refused(url, "scheme", f"{shorten(url, 80)} is not an http or https URL")
