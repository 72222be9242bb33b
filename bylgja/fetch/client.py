"""Takes a request through the checks, its retries and its redirects."""

import random
import time
from collections.abc import Callable
from dataclasses import replace

from bylgja.config.source import RequestOptions
from bylgja.fetch import response as headers
from bylgja.fetch import robots
from bylgja.fetch.credentials import Identity
from bylgja.fetch.deadlines import Watch
from bylgja.fetch.failures import Fault, status_fault
from bylgja.fetch.hosts import Scope, server_of
from bylgja.fetch.outages import HostRecord
from bylgja.fetch.pace import LONGEST_HOLD_SECONDS, LONGEST_WAIT_SECONDS, Pacer
from bylgja.fetch.redirects import StopAt, Trip, offsite, redirected
from bylgja.fetch.robots import RobotsCache, Rules
from bylgja.fetch.transport import Answer, Call, Transport
from bylgja.model.clock import format_duration
from bylgja.model.fetching import Failed, NotModified, Outcome, Page, Refused
from bylgja.model.text import count_of
from bylgja.model.urls import origin_of, without_fragment

_FIRST_BACK_OFF_SECONDS = 0.5
_LONGEST_BACK_OFF_SECONDS = 30
_LONGEST_CRAWL_DELAY_SECONDS = 600
_NOTABLE_CRAWL_DELAY_SECONDS = 10


class Client:
    """Thread-safe. Its methods raise StoppedError once the run is stopped."""

    def __init__(
        self,
        options: RequestOptions,
        scope: Scope,
        identity: Identity,
        transport: Transport,
        pacer: Pacer,
        watch: Watch,
        warn: Callable[[str], None],
    ) -> None:
        self._options = options
        self._scope = scope
        self._identity = identity
        self._transport = transport
        self._pacer = pacer
        self._watch = watch
        self._warn = warn
        self._robots = RobotsCache()
        self._hosts: dict[str, HostRecord] = {}

    def get(self, trip: Trip, stop_at: StopAt = None) -> Outcome:
        while True:
            # The fetch order, for every hop: allowed host and robots, then pace and send.
            answer = self.objection(trip) or self._send_with_retries(trip)
            if not isinstance(answer, Answer):
                return answer
            hop = redirected(trip, answer, self._scope)
            if not isinstance(hop, Trip):
                return _failed(trip, hop) if isinstance(hop, Fault) else hop or _end(trip, answer)
            if stop_at and stop_at(hop.url):
                return Page(hop.url, b"")
            trip = hop

    def objection(self, trip: Trip) -> Refused | Failed | None:
        """Why this URL must not be asked for: its host, or its robots.txt."""
        if trip.errand == "robots":  # which the RFC lets redirect to any host
            return None
        if not self._scope.allows(trip.url):
            return offsite(trip)
        if not self._options.robots:
            return None
        rules = self._robots.get(origin_of(trip.url), lambda: self._load_robots(trip))
        if not isinstance(rules, Rules):
            return rules
        # Sites keep crawlers off their login page, but this one was told to log in.
        if trip.errand == "login" or rules.allows(trip.url):
            return None
        where = f"{trip.url}, where it redirects" if trip.visited else "this page"
        return Refused(trip.url, "robots", f"robots.txt forbids {where}")

    def wait_turn(self, url: str) -> Failed | None:
        """Keep the pace. Gives a failure if the run has left this host."""
        server = server_of(url)
        host = self._host(server)
        if not host.verdict() and (hold_seconds := self._pacer.wait_turn(server)):
            cause = f"it asked earlier to be left alone, for {format_duration(hold_seconds)} more"
            self._leave(server, Fault("rate_limited", f"left {server} for this run: {cause}"))
        verdict = host.verdict()
        return Failed(url, verdict.kind, verdict.cause, host_given_up=True) if verdict else None

    def send(self, trip: Trip) -> Answer | Fault | Refused:
        """One attempt, with no check but the address rule."""
        return self._send(trip, self._call(trip))

    def _send_with_retries(self, trip: Trip) -> Answer | Failed | Refused:
        server = server_of(trip.url)
        host = self._host(server)
        attempts, spare, fault = 0, 0, None
        while True:
            if left := self.wait_turn(trip.url):
                return _failed(trip, fault, attempts) if fault else left
            call = self._call(trip)
            result = self._send(trip, call)
            attempts += 1
            if isinstance(result, Refused):
                return result
            if isinstance(result, Answer) and result.status < 400:
                is_page = trip.errand == "page" and result.status in (200, 304)
                host.answered(call if is_page else None)
                return result
            fault = result if isinstance(result, Fault) else status_fault(result.status)
            if fault.is_stale and not spare:
                spare = 1
                continue
            is_last = self._is_last(fault, attempts - spare, host)
            self._note_failure(trip, fault, is_last)
            if is_last:
                return _failed(trip, fault, attempts)
            self._watch.sleep(back_off_seconds(attempts - spare) * random.uniform(1, 1.25))

    def _is_last(self, fault: Fault, attempts: int, host: HostRecord) -> bool:
        is_silent = fault.kind == "timeout" and not host.has_answered and attempts > 1
        is_hopeless = not fault.may_pass or is_silent or host.is_in_doubt
        return is_hopeless or attempts > self._options.retries

    def _note_failure(self, trip: Trip, fault: Fault, is_last: bool) -> None:
        server = server_of(trip.url)
        host = self._host(server)
        if fault.status and (fault.kind == "http_error" or trip.errand == "robots"):
            host.answered(None)
        elif is_last or fault.kind == "timeout":  # waiting is dear, so each one counts
            host.failed(server, fault, self._still_works)
            if verdict := host.verdict():
                self._warn(verdict.cause)

    def _still_works(self, call: Call) -> bool:
        self._watch.sleep(_FIRST_BACK_OFF_SECONDS)
        if self._pacer.wait_turn(server_of(call.url)):
            return False
        result = self._transport.send(replace(call, seconds=self._options.timeout_seconds))
        if not isinstance(result, Answer):
            return False
        return result.status < 400 or status_fault(result.status).kind == "http_error"

    def _call(self, trip: Trip) -> Call:
        url = without_fragment(trip.url)
        is_robots = trip.errand == "robots"
        sent = self._identity.headers_for(url, trip.session, trip.headers)
        if trip.errand != "page" and "Content-Type" in trip.headers:
            sent["Content-Type"] = trip.headers["Content-Type"]  # the config's is for its own POSTs
        return Call(
            url,
            trip.method,
            sent,
            trip.body,
            trip.from_public,
            self._options.timeout_seconds - trip.spent_seconds,
            robots.MAX_BYTES if is_robots else self._options.max_bytes,
            takes_part=is_robots,
            reads_errors=trip.errand == "asset",
            is_wanted=trip.is_wanted,
        )

    def _send(self, trip: Trip, call: Call) -> Answer | Fault | Refused:
        """Send, and take note of the answer's cookies and of what it says about the pace."""
        sent_at = time.time()
        answer = self._transport.send(call)
        if not isinstance(answer, Answer):
            return answer
        if cookies := answer.headers.getlist("set-cookie"):
            self._identity.jar_for(call.url, trip.session).keep(call.url, cookies)
        server = server_of(call.url)
        if answer.status in (429, 503) and self._scope.allows(call.url):
            return self._slow_down(server, answer, sent_at)
        if answer.status < 500:
            self._pacer.recover(server)
        return answer

    def _slow_down(self, server: str, answer: Answer, sent_at: float) -> Answer | Fault:
        asked = headers.retry_after_seconds(answer.headers, time.time())
        self._pacer.slow_down(server, sent_at, answer.status, asked)
        cause = status_fault(answer.status).cause
        if asked is None or asked <= LONGEST_WAIT_SECONDS:
            self._warn(f"slowed down for {server}, which answered {cause}")
            return answer
        wait = format_duration(min(asked, LONGEST_HOLD_SECONDS))
        wait = f"over {wait}" if asked > LONGEST_HOLD_SECONDS else wait
        cause = f"left {server} for this run: it answered {cause} with a Retry-After of {wait}"
        return self._leave(server, Fault("rate_limited", cause, status=answer.status))

    def _load_robots(self, trip: Trip) -> Rules | Failed | Refused:
        url, server = f"{origin_of(trip.url)}/robots.txt", server_of(trip.url)
        found = self.get(Trip(url, "robots", trip.session, trip.from_public))
        if isinstance(found, Refused) and found.url == url:
            return found
        if isinstance(found, Failed) and not _means_no_rules(found):
            message = f"nothing is fetched while {url} cannot be read: {found.message}"
            return replace(found, message=message, host_given_up=True)
        rules = Rules(found.body if isinstance(found, Page) else b"", self._identity.user_agent)
        delay = rules.crawl_delay_seconds
        asks = f"{url} asks for {format_duration(delay)} between requests (Crawl-delay)"
        if delay > _LONGEST_CRAWL_DELAY_SECONDS:
            message = f"left {server} for this run: {asks}"
            return Failed(url, "rate_limited", message, host_given_up=True)
        if delay >= _NOTABLE_CRAWL_DELAY_SECONDS:
            self._warn(asks)
        self._pacer.set_crawl_delay(server, delay)
        return rules

    def _leave(self, server: str, why: Fault) -> Fault:
        self._host(server).leave(why)
        self._warn(why.cause)
        return why

    def _host(self, server: str) -> HostRecord:
        return self._hosts.get(server) or self._hosts.setdefault(server, HostRecord())


def back_off_seconds(attempts: int) -> float:
    return float(
        min(_FIRST_BACK_OFF_SECONDS * 2 ** min(attempts - 1, 16), _LONGEST_BACK_OFF_SECONDS)
    )


def _means_no_rules(failure: Failed) -> bool:
    """The RFC's "unavailable". A 408 or 429 says "not now" rather than "there is none"."""
    is_missing = failure.status is not None and failure.status < 500
    return failure.kind == "redirect" or (is_missing and failure.status not in (408, 429))


def _end(trip: Trip, answer: Answer) -> Outcome:
    is_conditional = "If-None-Match" in trip.headers or "If-Modified-Since" in trip.headers
    if answer.status == 304 and is_conditional:
        return NotModified(trip.url)
    if not 200 <= answer.status < 300 or answer.status == 206:
        return _failed(trip, status_fault(answer.status))
    return Page(
        trip.url,
        answer.body,
        next(reversed(answer.headers.getlist("content-type")), ""),
        headers.validators(answer.headers),
        headers.next_link(answer.headers),
        answer.is_public,
    )


def _failed(trip: Trip, fault: Fault, attempts: int = 1) -> Failed:
    where = f" at {trip.url}" if trip.visited else ""
    message = f"{fault.cause}{where}, after {count_of(attempts, 'attempt')}"
    return Failed(trip.url, fault.kind, message, fault.status)
