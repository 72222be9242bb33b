"""The fetch order: allowed host, robots.txt, pace, send.

Each redirect goes through all four steps again, and each retry through the last two.
"""

import random
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from bylgja.config.source import RequestOptions
from bylgja.fetch import robots
from bylgja.fetch.credentials import Credentials
from bylgja.fetch.deadlines import Deadlines
from bylgja.fetch.etags import EtagForms
from bylgja.fetch.failures import Failure, OutageDetector, failure_for_response
from bylgja.fetch.hosts import AllowedHosts, server_of
from bylgja.fetch.pace import MAX_HOLD_SECONDS, MAX_WAIT_SECONDS, Pacer
from bylgja.fetch.redirects import Hop, StopAt, may_refresh, next_hop
from bylgja.fetch.response import HttpResponse
from bylgja.fetch.robots import RobotsCache, RobotsRules
from bylgja.fetch.transport import HttpRequest, Transport
from bylgja.model.clock import format_duration
from bylgja.model.fetching import Failed, NotModified, Outcome, Page, PageReader, Refused
from bylgja.model.text import count_of
from bylgja.model.urls import host_of, origin_of, without_fragment

_FIRST_BACK_OFF_SECONDS = 0.5
_MAX_BACK_OFF_SECONDS = 30
_MAX_CRAWL_DELAY_SECONDS = 600
_NOTABLE_CRAWL_DELAY_SECONDS = 10


class Client:
    """An HTTP client for one run. Thread-safe. Its methods raise StoppedError after a stop."""

    def __init__(
        self,
        options: RequestOptions,
        hosts: AllowedHosts,
        credentials: Credentials,
        transport: Transport,
        pacer: Pacer,
        deadlines: Deadlines,
        reader: PageReader,
        warn: Callable[[str], None],
    ) -> None:
        self.hosts = hosts
        self.credentials = credentials
        self.deadlines = deadlines
        self.warn = warn
        self._options = options
        self._transport = transport
        self._pacer = pacer
        self._reader = reader
        self._robots = RobotsCache()
        self._etags = EtagForms()
        self._detectors: dict[str, OutageDetector] = {}

    def get(self, hop: Hop, stop_at: StopAt = None) -> Outcome:
        """Fetch a URL, with retries, and follow its redirects."""
        while True:
            if refusal := self.check_allowed(hop):
                return refusal
            response = self._send_with_retries(hop)
            if not isinstance(response, HttpResponse):
                return response
            redirect = next_hop(hop, response, self.hosts, self._refresh_target(hop, response))
            if redirect is None:
                return _outcome(hop, response)
            if not isinstance(redirect, Hop):
                return _failed(hop, redirect) if isinstance(redirect, Failure) else redirect
            if stop_at and stop_at(redirect.url):
                return Page(redirect.url, b"")
            hop = redirect

    def check_allowed(self, hop: Hop) -> Refused | Failed | None:
        """Steps 1 and 2: return why the URL's host or its robots.txt rules it out, if one does."""
        if hop.role == "robots":  # RFC 9309 lets robots.txt redirect to any host
            return None
        if not self.hosts.allows(hop.url):
            how = "redirected to" if hop.visited else "on"
            message = f"{how} {host_of(hop.url)}, which is not in request.allowed_domains"
            return Refused(hop.url, "offsite", message)
        if not self._options.robots:
            return None
        rules = self._robots.get(origin_of(hop.url), lambda: self._load_robots(hop))
        if not isinstance(rules, RobotsRules):
            return rules
        # Sites often forbid their login page to crawlers, but the user has asked us to log in.
        if hop.role == "login" or rules.allows(hop.url):
            return None
        where = f"{hop.url}, where it redirects" if hop.visited else "this page"
        return Refused(hop.url, "robots", f"robots.txt forbids {where}")

    def wait_turn(self, url: str) -> Failed | None:
        """Step 3: wait as the host's pace requires. Return a failure if the run gave up on it."""
        server = server_of(url)
        detector = self._detector(server)
        if not detector.outage() and (hold_seconds := self._pacer.wait_turn(server)):
            left, wait = f"left {server} for this run", format_duration(hold_seconds)
            if self._pacer.is_unavailable(server):
                cause = f"{left}: it said earlier that it is unavailable (503), for {wait} more"
                self._give_up(server, Failure("unreachable", cause))
            else:
                cause = f"{left}: it asked earlier to be left alone, for {wait} more"
                self._give_up(server, Failure("rate_limited", cause))
        outage = detector.outage()
        return Failed(url, outage.kind, outage.cause, host_given_up=True) if outage else None

    def send(self, hop: Hop) -> HttpResponse | Failure | Refused:
        """Step 4: make one attempt, then store its cookies and adjust the pace to its status."""
        request, sent_at = self._request_for(hop), time.time()
        response = self._transport.send(request)
        if not isinstance(response, HttpResponse):
            return response
        if cookies := response.headers.getlist("set-cookie"):
            self.credentials.jar_for(request.url, hop.session).store(request.url, cookies)
        server = server_of(request.url)
        etag = hop.validators.etag
        if etag and response.status == 200 and response.validators.etag == etag:
            self._etags.note_unmatched(server, etag, request.headers.get("If-None-Match", ""))
        if (response.status == 503 or response.is_rate_limit) and self.hosts.allows(request.url):
            return self._slow_down(server, response, sent_at)
        if response.status < 500:
            self._pacer.recover(server)
        return response

    def _refresh_target(self, hop: Hop, response: HttpResponse) -> str | None:
        if hop.role != "page" or not may_refresh(response):
            return None
        return self._reader.refresh_target(Page(hop.url, response.body, response.content_type))

    def _send_with_retries(self, hop: Hop) -> HttpResponse | Failed | Refused:
        detector = self._detector(server_of(hop.url))
        attempts, free_attempts, failure = 0, 0, None
        while True:
            if given_up := self.wait_turn(hop.url):
                return _failed(hop, failure, attempts) if failure else given_up
            result = self.send(hop)
            attempts += 1
            if isinstance(result, Refused):
                return result
            if isinstance(result, HttpResponse) and result.status < 400:
                is_page = hop.role == "page" and result.status in (200, 304)
                detector.record_answer(partial(self._still_works, hop) if is_page else None)
                return result
            failure = result if isinstance(result, Failure) else failure_for_response(result)
            if failure.is_stale and not free_attempts:
                free_attempts = 1
                continue
            is_last = not self._may_retry(failure, attempts - free_attempts, detector)
            self._record_failure(hop, failure, is_last, detector)
            if is_last:
                return _failed(hop, failure, attempts)
            jitter = random.uniform(1, 1.25)
            self.deadlines.sleep(back_off_seconds(attempts - free_attempts) * jitter)

    def _may_retry(self, failure: Failure, attempts: int, detector: OutageDetector) -> bool:
        is_silent = failure.kind == "timeout" and not detector.has_answered and attempts > 1
        is_hopeless = not failure.is_transient or is_silent or detector.is_suspect
        return not is_hopeless and attempts <= self._options.retries

    def _record_failure(
        self, hop: Hop, failure: Failure, is_last: bool, detector: OutageDetector
    ) -> None:
        # When a token expires, every request in flight gets a 401, and the host is not at fault.
        has_expired = failure.status == 401 and hop.session and hop.session.token
        if failure.status and (failure.kind == "http_error" or hop.role == "robots" or has_expired):
            detector.record_answer()
        elif is_last or failure.kind == "timeout":  # timeouts are slow, so every attempt counts
            detector.record_failure(failure)
            if outage := detector.outage():
                self.warn(outage.cause)

    def _still_works(self, hop: Hop) -> bool:
        """Request a page that worked earlier, to learn whether its host is still up."""
        self.deadlines.sleep(_FIRST_BACK_OFF_SECONDS)
        if self._pacer.wait_turn(server_of(hop.url)):
            return False
        result = self._transport.send(self._request_for(replace(hop, spent_seconds=0)))
        if not isinstance(result, HttpResponse):
            return False
        return result.status < 400 or failure_for_response(result).kind == "http_error"

    def _request_for(self, hop: Hop) -> HttpRequest:
        url = without_fragment(hop.url)
        is_robots = hop.role == "robots"
        conditions = hop.conditions
        if etag := conditions.get("If-None-Match"):
            conditions["If-None-Match"] = self._etags.header(server_of(url), etag)
        headers = self.credentials.headers_for(
            url, hop.session, {**hop.headers, **conditions}, hop.own_headers
        )
        options = self._options
        max_bytes = options.max_sitemap_bytes if hop.is_sitemap else options.max_bytes
        if hop.role != "page" and "Content-Type" in hop.headers:
            # A Content-Type in the config describes the config's own POSTs, not a login's.
            headers["Content-Type"] = hop.headers["Content-Type"]
        return HttpRequest(
            url,
            hop.method,
            headers,
            hop.body,
            hop.from_public,
            self._options.timeout_seconds - hop.spent_seconds,
            robots.MAX_BYTES if is_robots else max_bytes,
            allows_partial=is_robots,
            reads_error_body=hop.role == "asset",
            is_wanted=hop.is_wanted,
            file_rule=hop.file_rule,
        )

    def _slow_down(
        self, server: str, response: HttpResponse, sent_at: float
    ) -> HttpResponse | Failure:
        retry_after = response.retry_after_seconds(time.time())
        self._pacer.slow_down(server, sent_at, 429 if response.is_rate_limit else 503, retry_after)
        failure = failure_for_response(response)
        cause = failure.cause
        if retry_after is None or retry_after <= MAX_WAIT_SECONDS:
            self.warn(f"slowed down for {server}, which answered {cause}")
            return response
        wait = format_duration(min(retry_after, MAX_HOLD_SECONDS))
        wait = f"over {wait}" if retry_after > MAX_HOLD_SECONDS else wait
        header = "a Retry-After of" if "retry-after" in response.headers else "a reset time in"
        cause = f"left {server} for this run: it answered {cause} with {header} {wait}"
        return self._give_up(server, Failure(failure.kind, cause, status=response.status))

    def _load_robots(self, hop: Hop) -> RobotsRules | Failed | Refused:
        url, server = f"{origin_of(hop.url)}/robots.txt", server_of(hop.url)
        found = self.get(Hop(url, "robots", hop.session, hop.from_public))
        if isinstance(found, Refused) and found.url == url:
            return found
        if isinstance(found, Failed) and not robots.means_no_rules(found):
            message = f"nothing is fetched while {url} cannot be read: {found.message}"
            return replace(found, message=message, host_given_up=True)
        body = found.body if isinstance(found, Page) else b""
        rules = RobotsRules(body, self.credentials.user_agent)
        delay = rules.crawl_delay_seconds
        asks = f"{url} asks for {format_duration(delay)} between requests (Crawl-delay)"
        if delay > _MAX_CRAWL_DELAY_SECONDS:
            message = f"left {server} for this run: {asks}"
            return Failed(url, "rate_limited", message, host_given_up=True)
        if delay >= _NOTABLE_CRAWL_DELAY_SECONDS:
            self.warn(asks)
        self._pacer.set_crawl_delay(server, delay)
        return rules

    def _give_up(self, server: str, reason: Failure) -> Failure:
        self._detector(server).give_up(reason)
        self.warn(reason.cause)
        return reason

    def _detector(self, server: str) -> OutageDetector:
        known = self._detectors.get(server)
        return known or self._detectors.setdefault(server, OutageDetector(server))


def back_off_seconds(attempts: int) -> float:
    return float(min(_FIRST_BACK_OFF_SECONDS * 2 ** min(attempts - 1, 16), _MAX_BACK_OFF_SECONDS))


def _outcome(hop: Hop, response: HttpResponse) -> Outcome:
    if response.status == 304 and hop.conditions:
        return NotModified(hop.url)
    if not 200 <= response.status < 300 or response.status == 206:
        return _failed(hop, failure_for_response(response))
    return Page(
        hop.url,
        response.body,
        response.content_type,
        response.validators,
        response.next_link,
        response.is_public,
        spool=response.spool,
        status=response.status,
    )


def _failed(hop: Hop, failure: Failure, attempts: int = 1) -> Failed:
    where = f" at {hop.url}" if hop.visited else ""
    message = f"{failure.cause}{where}, after {count_of(attempts, 'attempt')}"
    return Failed(hop.url, failure.kind, message, failure.status)
