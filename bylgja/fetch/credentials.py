"""Adds the user agent, configured headers, passwords and cookies to each request."""

import re
from collections.abc import Mapping, Sequence
from email.message import Message
from http.cookiejar import CookieJar
from urllib.parse import unquote

from requests import PreparedRequest
from requests.cookies import MockRequest, MockResponse, get_cookie_header
from urllib3 import make_headers

from bylgja.config.source import Source
from bylgja.extract.listing.starts import start_urls
from bylgja.fetch.hosts import AllowedHosts, server_of
from bylgja.model.errors import UsageError
from bylgja.model.urls import is_web, resolve

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HTTP_ONLY = re.compile(r";\s*httponly", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# The transport sets these. Values that a user copied from a browser would be wrong.
TRANSPORT_HEADERS = frozenset({"Accept-Encoding", "Content-Length", "Transfer-Encoding"})


class Jar:
    """The cookies that sites have set during a run, and the token of its login. Thread-safe."""

    def __init__(self) -> None:
        self._cookies = CookieJar()
        self._is_empty = True
        self.token: str | None = None
        self.http_only_names: set[str] = set()

    def store(self, url: str, set_cookie_headers: Sequence[str]) -> None:
        headers = Message()
        for header in set_cookie_headers:
            headers["Set-Cookie"] = header
            if _HTTP_ONLY.search(header):
                self.http_only_names.add(header.partition("=")[0].strip())
        self._cookies.extract_cookies(MockResponse(headers), MockRequest(_request_to(url)))  # type: ignore[arg-type]
        self._is_empty = False

    def store_from_script(self, url: str, given: Mapping[str, str], now: Mapping[str, str]) -> None:
        """Store the cookies that a script changed, unless the server has changed them since."""
        held = self.values_for(url)
        for name, value in now.items():
            if value != given.get(name) and held.get(name) in (None, given.get(name)):
                self.store(url, [as_header(f"{name}={value}; Path=/")])

    def all_values(self) -> set[str]:
        return {cookie.value.strip('"') for cookie in self._cookies if cookie.value}

    def values_for(self, url: str) -> dict[str, str]:
        if self._is_empty:
            return {}
        header = get_cookie_header(self._cookies, _request_to(url))  # type: ignore[no-untyped-call]
        return _parse_cookies(header or "")


class Credentials:
    """Builds each request's headers, and gives secrets only to the hosts that may see them.

    Header names are kept in Title-Case, so that one replaces another however it was spelled.
    """

    def __init__(self, source: Source, user_agent: str, hosts: AllowedHosts) -> None:
        self._hosts = hosts
        self._plain = {
            "User-Agent": user_agent,
            "Accept": "*/*",
            "Accept-Encoding": "gzip, deflate",
        }
        self._secret = {
            name.title(): _sendable(source, "headers", name, value)
            for name, value in source.request.headers.items()
            if name.title() not in TRANSPORT_HEADERS
        }
        has_token = source.request.login and source.request.login.token_path
        names = [name for name, value in self._secret.items() if has_token and "{token}" in value]
        self._with_token = {name: self._secret.pop(name) for name in names}
        self._cookies = _parse_cookies(self._secret.pop("Cookie", "")) | {
            name: _sendable(source, "cookies", name, value)
            for name, value in source.request.cookies.items()
        }
        login = [source.request.login.url] if source.request.login else []
        urls = map(resolve, (*login, *start_urls(source.origins)))
        self._passwords = {
            server_of(url): header for url in urls if url and (header := basic_authorization(url))
        }
        self.session = Jar()
        self._other_hosts_jar = Jar()

    @property
    def user_agent(self) -> str:
        return self._secret.get("User-Agent", self._plain["User-Agent"])

    def cookie_values(self) -> set[str]:
        jars = self.session.all_values() | self._other_hosts_jar.all_values()
        return jars | set(self._cookies.values())

    def jar_for(self, url: str, session: Jar | None) -> Jar:
        """Return the session, or a separate jar if the URL may not see the session's cookies.

        One jar would not do, because cookies ignore ports and reach subdomains.
        """
        return session if session and self._hosts.shares_login(url) else self._other_hosts_jar

    def headers_for(
        self,
        url: str,
        session: Jar | None,
        extra: Mapping[str, str],
        own: Sequence[tuple[str, str]] = (),
    ) -> dict[str, str]:
        """Return all the headers for a request. Without a `session`, they hold no secret.

        `own` are those that the config gives for this one request.
        """
        headers = {**self._plain, **extra}
        cookies: dict[str, str] = {}
        password = self._passwords and self._passwords.get(server_of(url))
        if session and password and self._hosts.shares_login(url):
            headers["Authorization"] = password
        if session and (self._secret or self._cookies) and self._hosts.trusts(url):
            headers.update(self._secret)
            cookies.update(self._cookies)
        if session and session.token and self._hosts.trusts(url):
            for name, value in self._with_token.items():
                if name == "Cookie":
                    cookies.update(_parse_cookies(value.replace("{token}", session.token)))
                else:
                    headers[name] = value.replace("{token}", session.token)
        if session and own and self._hosts.trusts(url):
            headers.update((name.title(), as_header(value)) for name, value in own)
        cookies.update(self.jar_for(url, session).values_for(url))
        from_browser = headers.pop("Cookie", None)
        if from_browser and session and self._hosts.shares_login(url):
            cookies = _parse_cookies(from_browser) | cookies
        if cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
        return headers

    def script_cookies_for(self, url: str, session: Jar | None) -> dict[str, str]:
        cookies = _parse_cookies(self.headers_for(url, session, {}).get("Cookie", ""))
        hidden = self.jar_for(url, session).http_only_names
        return {name: value for name, value in cookies.items() if name not in hidden}


def basic_authorization(url: str) -> str | None:
    """Return the Authorization header for a resolved URL's `user:password@`, if it has one."""
    credentials = url.split("/", 3)[2].rpartition("@")[0] if is_web(url) else ""
    if not credentials:
        return None
    user, _, password = credentials.partition(":")
    return make_headers(basic_auth=unquote(f"{user}:{password}", "latin-1"))["authorization"]


def as_header(text: str) -> str:
    """Return a string that `http.client`, which encodes as Latin-1, sends as `text` in UTF-8."""
    return text.encode(errors="replace").decode("latin-1")


def _request_to(url: str) -> PreparedRequest:
    request = PreparedRequest()
    request.url = url
    request.prepare_headers({})
    return request


def _sendable(source: Source, key: str, name: str, value: str) -> str:
    if _CONTROL.search(name + value.strip()) or (
        key == "headers" and not _HEADER_NAME.fullmatch(name)
    ):
        raise UsageError(
            f"{source.file}: request.{key}: {name!r} cannot be sent; keep its name to letters, "
            "digits and dashes, and its value on one line"
        )
    return as_header(value.strip())


def _parse_cookies(header: str) -> dict[str, str]:
    """Parse a Cookie header. If a name repeats, keep the first, which has the longer path."""
    cookies: dict[str, str] = {}
    for pair in filter(str.strip, header.split(";")):
        name, _, value = pair.strip(" ").partition("=")
        cookies.setdefault(name, value)
    return cookies
