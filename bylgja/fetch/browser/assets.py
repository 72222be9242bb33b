"""Loads what a page in the browser asks for: scripts, styles and data."""

from dataclasses import replace

from bylgja.config.source import RequestOptions
from bylgja.fetch.addresses import parse_address
from bylgja.fetch.client import Client, back_off_seconds
from bylgja.fetch.deadlines import Watch
from bylgja.fetch.failures import Fault, status_fault
from bylgja.fetch.hosts import Scope
from bylgja.fetch.redirects import Trip, redirected
from bylgja.fetch.transport import Answer
from bylgja.model.fetching import Refused
from bylgja.model.urls import host_of, origin_of

_CACHE_BYTES = 30_000_000


class Assets:
    """Thread-safe. Its methods raise StoppedError once the run is stopped."""

    def __init__(self, options: RequestOptions, client: Client, scope: Scope, watch: Watch) -> None:
        self._retries = options.retries
        self._client = client
        self._scope = scope
        self._watch = watch
        self._cache: dict[tuple[str, bool], Answer] = {}
        self._cached_bytes = 0

    def load(self, trip: Trip, page_url: str, may_cache: bool) -> Answer | Fault | Refused:
        """Scripts and styles may be cached: the pages of a site share them."""
        key = (trip.url, trip.from_public)
        if may_cache and key in self._cache:
            return self._cache[key]
        result = self._follow(trip)
        retries = self._retries if self.is_of_site(trip.url, page_url) else 0
        for attempt in range(1, retries + 1):
            fault = fault_of(result)
            if not (fault and fault.may_pass and trip.is_wanted()):
                break
            self._watch.sleep(back_off_seconds(attempt))
            if self._client.wait_turn(trip.url):
                break
            result = self._follow(trip)
        has_room = may_cache and self._cached_bytes < _CACHE_BYTES
        if has_room and isinstance(result, Answer) and result.status == 200:
            self._cache[key] = result
            self._cached_bytes += len(result.body)
        return result

    def is_of_site(self, url: str, page_url: str) -> bool:
        """Whether a page's data may come from it, as from `api.` beside `www.`."""
        host = host_of(page_url)
        ending = "" if parse_address(host) else "." + host.removeprefix("www.")
        return self._scope.allows(url) or (bool(ending) and host_of(url).endswith(ending))

    def _follow(self, trip: Trip) -> Answer | Fault | Refused:
        while trip.is_wanted():
            trip = self._discreet(trip)
            answer = self._client.send(trip)
            if isinstance(answer, Fault) and answer.is_stale:
                answer = self._client.send(trip)
            hop = redirected(trip, answer, self._scope) if isinstance(answer, Answer) else None
            if not isinstance(hop, Trip):
                return hop or answer
            trip = hop
        return Fault("stopped", "the page was closed first")

    def _discreet(self, trip: Trip) -> Trip:
        """A page's own URL may hold a key, so other hosts learn only its origin."""
        referrer = trip.headers.get("Referer", "")
        if "://" not in referrer or self._scope.trusts(trip.url):
            return trip
        return replace(trip, headers={**trip.headers, "Referer": origin_of(referrer) + "/"})


def fault_of(result: Answer | Fault | Refused) -> Fault | None:
    """A 400 or 404 is none: that is how many APIs say that there is no more."""
    if isinstance(result, Refused):
        return Fault("browser", result.message)
    if isinstance(result, Fault):
        return result
    fault = status_fault(result.status)
    return None if fault.kind == "http_error" else fault
