"""Logs in by a form before the first page, and again when the session has expired."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import urlencode

from bylgja.config.source import Login
from bylgja.fetch.client import Client
from bylgja.fetch.credentials import Jar
from bylgja.fetch.hosts import Scope, server_of
from bylgja.fetch.redirects import StopAt, Trip, trip_for
from bylgja.model.fetching import (
    Failed,
    FailureKind,
    NotModified,
    Outcome,
    Page,
    PageReader,
    Refused,
    Request,
)
from bylgja.model.urls import is_web, origin_of, resolve, without_fragment

_FORM = "application/x-www-form-urlencoded"
_MOST_TRIES_A_PAGE = 4
_MOST_USELESS_LOGINS = 2
_MOST_LOCKED_IN_A_ROW = 10


class LoginSession:
    """Each login fills a new jar, so a late answer to an old session cannot spoil the new one."""

    def __init__(
        self,
        login: Login,
        client: Client,
        scope: Scope,
        reader: PageReader,
        warn: Callable[[str], None],
    ) -> None:
        self._login = login
        self._client = client
        self._scope = scope
        self._reader = reader
        self._warn = warn
        self._lock = threading.Lock()
        self._session: Jar | Failed | None = None
        self._url = resolve(login.url)
        names = b"|".join(re.escape(name.encode()) for name in login.form)
        self._input_name = re.compile(rb"(?:name|NAME)\s*=\s*[\"']?(?:%b)" % names)
        self._may_renew = True  # a new session has to give a page before it is replaced in turn
        self._useless_logins = 0
        self._locked_in_a_row = 0
        self._expiry_statuses = {401, 403, 419, 440}

    def get(self, trip: Trip, load: Callable[[Trip, StopAt], Outcome]) -> Outcome:
        """What `load` gives for the trip in a live session. Never the login page."""
        if objection := self._client.objection(trip):
            return objection
        if not self._scope.shares_login(trip.url):
            return load(trip, None)
        session, is_own_login = self._current(), False
        stop_at = None if self._is_login_page(trip.url) else self._is_login_page
        for _ in range(_MOST_TRIES_A_PAGE):
            if isinstance(session, Failed):
                return session
            outcome = load(replace(trip, session=session), stop_at)
            if not self._is_locked_out(trip, outcome):
                if isinstance(outcome, Page | NotModified) and session is self._session:
                    self._may_renew, self._locked_in_a_row = True, 0
                return outcome
            renewed, is_own_login = self._renew(session, outcome, is_own_login)
            if renewed is session:
                break
            session = renewed
        return outcome if isinstance(outcome, Failed) else self._still_locked_out(trip)

    def _is_login_page(self, url: str) -> bool:
        """With any `?next=…`, but with the parameters that the login's own URL has."""
        if not (self._url and is_web(self._url)):
            return False
        (place, parameters), (own_place, own_parameters) = _parts(url), _parts(self._url)
        is_home = not own_place[1] and not own_parameters  # where much else redirects too
        return place == own_place and own_parameters <= parameters and not is_home

    def _current(self) -> Jar | Failed:
        with self._lock:
            self._session = self._session or self._log_in()
            return self._session

    def _renew(self, old: Jar, outcome: Outcome, was_own_login: bool) -> tuple[Jar | Failed, bool]:
        """The session to try next (`old` if there is none), and whether this call logged in."""
        with self._lock:
            if self._session is not None and self._session is not old:
                return self._session, False
            if was_own_login and isinstance(outcome, Failed):
                self._expiry_statuses.discard(outcome.status or 0)  # here it means "not for you"
                self._may_renew = True
                return old, False
            if was_own_login and not self._may_renew:
                self._useless_logins += 1
            if not self._may_renew or self._useless_logins >= _MOST_USELESS_LOGINS:
                return old, False
            self._may_renew = False
            self._session = self._log_in()
            if isinstance(self._session, Jar):
                self._warn("the session seemed to have expired, so the run logged in again")
            return self._session, True

    def _is_locked_out(self, trip: Trip, outcome: Outcome) -> bool:
        if isinstance(outcome, Failed):
            return outcome.status in self._expiry_statuses and not outcome.host_given_up
        if not isinstance(outcome, Page):
            return False
        was_sent_there = self._is_login_page(outcome.url) and not self._is_login_page(trip.url)
        return was_sent_there or (self._shows_form(outcome) and not self._shows_success(outcome))

    def _still_locked_out(self, trip: Trip) -> Failed:
        failure = Failed(
            trip.url, "login_failed", "the site asks to log in, even after a new login"
        )
        self._locked_in_a_row += 1
        if self._locked_in_a_row >= _MOST_LOCKED_IN_A_ROW:
            self._session = replace(failure, host_given_up=True)
        return failure

    def _log_in(self) -> Jar | Failed:
        session = Jar()
        result = self._submit(session)
        if isinstance(result, Page):
            problem = self._problem_with(result)
            if not problem:
                return session
        else:
            problem = result.message if isinstance(result, Failed | Refused) else "no page came"
        kind: FailureKind = "login_failed"
        if isinstance(result, Failed) and result.kind in ("unreachable", "timeout", "rate_limited"):
            kind = result.kind
        message = f"could not log in at {self._login.url}: {problem}"
        return Failed(self._login.url, kind, message, host_given_up=True)

    def _submit(self, session: Jar) -> Outcome:
        form_page = self._send(Request(self._login.url), session, {})
        direct = Request(
            self._login.url, method="POST", body=urlencode(self._login.form), content_type=_FORM
        )
        if isinstance(form_page, Failed) and form_page.status in (400, 401, 403, 404, 405, 501):
            return self._send(direct, session, {})  # the URL is the form's target, not its page
        if not isinstance(form_page, Page):
            return form_page
        request = self._reader.login_request(form_page, self._login.form) or direct
        target = resolve(request.url) or ""
        if not (is_web(target) and self._scope.shares_login(target)):
            message = "its form would send the password to a host that the config does not name"
            return Refused(request.url, "offsite", message)
        # Django and others check these against forgery.
        referrer = {"Referer": without_fragment(form_page.url), "Origin": origin_of(form_page.url)}
        return self._send(replace(request, from_public=form_page.is_public), session, referrer)

    def _send(self, request: Request, session: Jar, headers: dict[str, str]) -> Outcome:
        trip = trip_for(request, session)
        if isinstance(trip, Refused):
            return trip
        return self._client.get(replace(trip, errand="login", headers={**trip.headers, **headers}))

    def _problem_with(self, page: Page) -> str | None:
        if self._shows_success(page):
            return None
        if self._shows_form(page):
            return "the site showed the form again; check the values in request.login.form"
        if selector := self._login.success_selector:
            return (
                f"the page after it has no '{selector}'; check request.login.form and "
                "success_selector"
            )
        return None

    def _shows_success(self, page: Page) -> bool:
        selector = self._login.success_selector
        return selector is not None and self._reader.matches(page, selector)

    def _shows_form(self, page: Page) -> bool:
        # Looking for the inputs' names first spares nearly every page a second parse.
        return bool(
            self._input_name.search(page.body)
            and self._reader.login_request(page, self._login.form)
        )


def _parts(url: str) -> tuple[tuple[str, str], set[str]]:
    address, _, query = without_fragment(url).partition("?")
    path = address.split("/", 3)[3].partition(";")[0].rstrip("/")
    return (server_of(address), path), set(filter(None, query.split("&")))
