"""What a request says about who sends it: headers, passwords and cookies."""

import re
import urllib.request
from base64 import b64encode
from collections.abc import Mapping, Sequence
from email.message import Message
from http.cookiejar import CookieJar
from io import BytesIO
from urllib.parse import unquote_to_bytes
from urllib.response import addinfourl

from bylgja.config.source import Source
from bylgja.fetch.hosts import Scope, server_of
from bylgja.model.errors import UsageError
from bylgja.model.urls import is_web, resolve

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HTTP_ONLY = re.compile(r";\s*httponly", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# These describe the transport, so values copied from a browser would be untrue.
TRANSPORT_HEADERS = frozenset({"Accept-Encoding", "Content-Length", "Transfer-Encoding"})


class Jar:
    """The cookies that sites have set during a run. Thread-safe."""

    def __init__(self) -> None:
        self._cookies = CookieJar()
        self._is_empty = True
        self.http_only_names: set[str] = set()

    def keep(self, url: str, set_cookie_headers: Sequence[str]) -> None:
        headers = Message()
        for header in set_cookie_headers:
            headers["Set-Cookie"] = header
            if _HTTP_ONLY.search(header):
                self.http_only_names.add(header.partition("=")[0].strip())
        response = addinfourl(BytesIO(), headers, url)
        self._cookies.extract_cookies(response, urllib.request.Request(url))  # type: ignore[arg-type]
        self._is_empty = False

    def keep_from_script(self, url: str, given: Mapping[str, str], now: Mapping[str, str]) -> None:
        """Keep the cookies that a page has changed, unless the server has since."""
        held = self.values_for(url)
        for name, value in now.items():
            if value != given.get(name) and held.get(name) in (None, given.get(name)):
                self.keep(url, [as_header(f"{name}={value}; Path=/")])

    def values_for(self, url: str) -> dict[str, str]:
        if self._is_empty:
            return {}
        request = urllib.request.Request(url)
        self._cookies.add_cookie_header(request)
        return _parse_cookies(request.get_header("Cookie", ""))


class Identity:
    """Header names are in Title-Case here, so that one replaces another in any spelling."""

    def __init__(self, source: Source, user_agent: str, scope: Scope) -> None:
        self._scope = scope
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
        self._cookies = _parse_cookies(self._secret.pop("Cookie", "")) | {
            name: _sendable(source, "cookies", name, value)
            for name, value in source.request.cookies.items()
        }
        login = [source.request.login.url] if source.request.login else []
        urls = map(resolve, (*login, *(origin.url for origin in source.origins)))
        self._passwords = {
            server_of(url): header for url in urls if url and (header := basic_authorization(url))
        }
        self.session = Jar()
        self._strangers = Jar()

    @property
    def user_agent(self) -> str:
        return self._secret.get("User-Agent", self._plain["User-Agent"])

    def jar_for(self, url: str, session: Jar | None) -> Jar:
        """Cookies ignore ports and reach subdomains, so other hosts have a jar of their own."""
        return session if session and self._scope.shares_login(url) else self._strangers

    def headers_for(
        self, url: str, session: Jar | None, extra: Mapping[str, str]
    ) -> dict[str, str]:
        """All of a request's headers. With no `session` they hold nothing secret."""
        headers = {**self._plain, **extra}
        cookies: dict[str, str] = {}
        password = self._passwords.get(server_of(url))
        if session and password and self._scope.shares_login(url):
            headers["Authorization"] = password
        if session and (self._secret or self._cookies) and self._scope.trusts(url):
            headers.update(self._secret)
            cookies.update(self._cookies)
        cookies.update(self.jar_for(url, session).values_for(url))
        from_browser = headers.pop("Cookie", None)
        if from_browser and session and self._scope.shares_login(url):
            cookies = _parse_cookies(from_browser) | cookies
        if cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
        return headers

    def script_cookies_for(self, url: str, session: Jar | None) -> dict[str, str]:
        cookies = _parse_cookies(self.headers_for(url, session, {}).get("Cookie", ""))
        hidden = self.jar_for(url, session).http_only_names
        return {name: value for name, value in cookies.items() if name not in hidden}


def basic_authorization(url: str) -> str | None:
    """The header for a resolved URL's `user:password@`, if it has one."""
    credentials = url.split("/", 3)[2].rpartition("@")[0] if is_web(url) else ""
    if not credentials:
        return None
    user, _, password = credentials.partition(":")
    return "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()


def as_header(text: str) -> str:
    """UTF-8, spelled in the Latin-1 that `http.client` turns into bytes."""
    return text.encode(errors="replace").decode("latin-1")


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
    """Of two cookies with one name the first, whose path is the longer, wins."""
    cookies: dict[str, str] = {}
    for pair in filter(str.strip, header.split(";")):
        name, _, value = pair.strip(" ").partition("=")
        cookies.setdefault(name, value)
    return cookies
