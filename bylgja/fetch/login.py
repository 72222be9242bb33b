"""Logs in, by a form or an API, before the first page, and again when the session has expired."""

import re
import threading
from collections.abc import Callable
from dataclasses import replace

from bylgja.config.source import Login
from bylgja.extract.errors import ParseError
from bylgja.extract.jsondata import JsonPath, parse_json
from bylgja.extract.templates import RequestTemplate
from bylgja.fetch.client import Client
from bylgja.fetch.credentials import Jar
from bylgja.fetch.hosts import server_of
from bylgja.fetch.redirects import Hop, StopAt, first_hop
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
from bylgja.model.secrets import Secrets
from bylgja.model.text import shorten
from bylgja.model.urls import is_web, origin_of, resolve, without_fragment

_TOKEN_NAME = "login.token"  # No variable can have this name.
_SENDABLE_TOKEN = re.compile(r"[ -~]{1,16000}")
_MAX_TRIES_PER_PAGE = 4
_MAX_USELESS_LOGINS = 2
_MAX_USELESS_TOKENS = 5
_MAX_LOCKED_IN_A_ROW = 10


class LoginSession:
    """Keeps a run logged in. Thread-safe.

    Each login gets a new cookie jar, so a late response in an old session cannot spoil the new one.
    """

    def __init__(self, login: Login, client: Client, reader: PageReader, secrets: Secrets) -> None:
        self._secrets = secrets
        self._is_api = login.json is not None or login.token_path is not None
        self._login = login
        self._client = client
        self._reader = reader
        self._lock = threading.Lock()
        self._session: Jar | Failed | None = None
        self._url = resolve(login.url)
        names = b"|".join(re.escape(name.encode()) for name in login.form)
        self._input_name = re.compile(rb"(?:name|NAME)\s*=\s*[\"']?(?:%b)" % names)
        self._may_renew = True  # a new session must fetch a page before it may be replaced
        self._useless_logins = 0
        self._locked_in_a_row = 0
        self._useless_tokens = 0  # in a row
        self._expiry_statuses = {401, 403, 419, 440}

    @property
    def jar(self) -> Jar | None:
        """The cookies of the current session, if there is one."""
        return self._session if isinstance(self._session, Jar) else None

    def get(self, hop: Hop, load: Callable[[Hop, StopAt], Outcome]) -> Outcome:
        """Call `load` in a valid session, and log in again if the site asks for that."""
        if refusal := self._client.check_allowed(hop):
            return refusal
        if not self._client.hosts.shares_login(hop.url):
            return load(hop, None)
        session, is_own_login = self._current(), False
        stop_at = None if self._is_login_page(hop.url) else self._is_login_page
        for _ in range(_MAX_TRIES_PER_PAGE):
            if isinstance(session, Failed):
                return session
            outcome = load(replace(hop, session=session), stop_at)
            if not self._is_locked_out(hop, outcome):
                if isinstance(outcome, Page | NotModified) and session is self._session:
                    self._may_renew, self._locked_in_a_row = True, 0
                    self._useless_tokens *= not is_own_login
                return outcome
            renewed, is_own_login = self._renew(session, outcome, is_own_login)
            if renewed is session:
                break
            session = renewed
        if isinstance(session, Failed):
            return session
        if not isinstance(outcome, Failed):
            return self._still_locked_out(hop, "the site asks to log in, even after a new login")
        if session.token and outcome.status == 401:
            return self._still_locked_out(hop, f"the site refuses the token: {outcome.message}")
        return outcome

    def _is_login_page(self, url: str) -> bool:
        """Whether it is the login's URL, perhaps with more parameters, such as `?next=…`."""
        if self._is_api or not (self._url and is_web(self._url)):
            return False
        (place, parameters), (own_place, own_parameters) = _parts(url), _parts(self._url)
        is_home = not own_place[1] and not own_parameters  # sites redirect there for many reasons
        return place == own_place and own_parameters <= parameters and not is_home

    def _current(self) -> Jar | Failed:
        with self._lock:
            self._session = self._session or self._log_in()
            return self._session

    def _renew(self, old: Jar, outcome: Outcome, was_own_login: bool) -> tuple[Jar | Failed, bool]:
        """Return the session to try next (`old` if none), and whether this call logged in."""
        with self._lock:
            if self._session is not None and self._session is not old:
                return self._session, False
            if was_own_login and isinstance(outcome, Failed):
                if old.token and outcome.status == 401:  # It is the only sign of a token's expiry.
                    self._useless_tokens += 1
                else:
                    self._expiry_statuses.discard(outcome.status or 0)  # a new login did not help
                    self._may_renew = True
                return old, False
            if was_own_login and not self._may_renew:
                self._useless_logins += 1
            is_useless = self._useless_logins >= _MAX_USELESS_LOGINS
            if not self._may_renew or is_useless or self._useless_tokens >= _MAX_USELESS_TOKENS:
                return old, False
            self._may_renew = False
            self._session = self._log_in()
            if isinstance(self._session, Jar) and not self._session.token:
                self._client.warn("the session seemed to have expired, so the run logged in again")
            return self._session, True

    def _is_locked_out(self, hop: Hop, outcome: Outcome) -> bool:
        if isinstance(outcome, Failed):
            return outcome.status in self._expiry_statuses and not outcome.host_given_up
        if not isinstance(outcome, Page):
            return False
        was_sent_there = self._is_login_page(outcome.url) and not self._is_login_page(hop.url)
        return was_sent_there or (self._shows_form(outcome) and not self._shows_success(outcome))

    def _still_locked_out(self, hop: Hop, message: str) -> Failed:
        failure = Failed(hop.url, "login_failed", message)
        self._locked_in_a_row += 1
        if self._locked_in_a_row >= _MAX_LOCKED_IN_A_ROW:
            self._session = replace(failure, host_given_up=True)
        return failure

    def _log_in(self) -> Jar | Failed:
        session = Jar()
        result = self._submit(session)
        if isinstance(result, Page):
            path = self._login.token_path
            problem = (
                self._take_token(path, result, session) if path else self._problem_with(result)
            )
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
        login = self._login
        direct = RequestTemplate("", "POST", login.json, login.form).request_to(login.url, {})
        if self._is_api:
            return self._send(direct, session, {})
        form_page = self._send(Request(login.url), session, {})
        if isinstance(form_page, Failed) and form_page.status in (400, 401, 403, 404, 405, 501):
            return self._send(direct, session, {})  # the URL is the form's target, not its page
        if not isinstance(form_page, Page):
            return form_page
        request = self._reader.login_request(form_page, self._login.form) or direct
        target = resolve(request.url) or ""
        if not (is_web(target) and self._client.hosts.shares_login(target)):
            message = "its form would send the password to a host that the config does not name"
            return Refused(request.url, "offsite", message)
        # Django and others check these headers to prevent cross-site request forgery.
        referrer = {"Referer": without_fragment(form_page.url), "Origin": origin_of(form_page.url)}
        return self._send(replace(request, from_public=form_page.is_public), session, referrer)

    def _send(self, request: Request, session: Jar, headers: dict[str, str]) -> Outcome:
        hop = first_hop(request, session)
        if isinstance(hop, Refused):
            return hop
        return self._client.get(replace(hop, role="login", headers={**hop.headers, **headers}))

    def _take_token(self, path: str, reply: Page, session: Jar) -> str | None:
        """Put the reply's token into the session, or return why there is none.

        The message shows none of the reply's values, because they may be secrets.
        """
        try:
            data = parse_json(reply.body.decode("utf-8-sig", "replace"))
        except ParseError:
            return "its reply is not JSON, so request.login.token_path cannot find a token"
        token = JsonPath(path).search(data)
        if not isinstance(token, str) or not token.strip():
            keys = shorten(", ".join(data), 200) if isinstance(data, dict) else ""
            return (
                f"its reply has no text at '{path}' (its keys: {keys or 'none'}); check "
                "request.login.token_path and the values that are sent"
            )
        if not _SENDABLE_TOKEN.fullmatch(token := token.strip()):
            return (
                f"the text at '{path}' is too long for a header, or is not plain ASCII on one line"
            )
        self._secrets.add(_TOKEN_NAME, token)
        session.token = token
        return None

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
        # Searching for the inputs' names first saves parsing nearly every page twice.
        return bool(
            not self._is_api
            and self._input_name.search(page.body)
            and self._reader.login_request(page, self._login.form)
        )


def _parts(url: str) -> tuple[tuple[str, str], set[str]]:
    address, _, query = without_fragment(url).partition("?")
    path = address.split("/", 3)[3].partition(";")[0].rstrip("/")
    return (server_of(address), path), set(filter(None, query.split("&")))
