"""Authentication. The API requires the key, and the dashboard a session started with the key.

The feed has a token of its own, because a feed reader keeps it in a URL.
"""

import hmac
import secrets
import threading
from datetime import datetime, timedelta

from flask import (
    Blueprint,
    Flask,
    current_app,
    g,
    redirect,
    render_template,
    request,
    session,
    url_for,
)
from flask.sessions import SecureCookieSessionInterface
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import Forbidden, ServiceUnavailable, Unauthorized
from werkzeug.urls import iri_to_uri

from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import ConfigError, UsageError
from bylgja.web.context import is_api_request, workspace

_KEY_NAME = "BYLGJA_API_KEY"
_TOKEN_NAME = "BYLGJA_FEED_TOKEN"
_SHORTEST_GOOD_KEY = 16
_OPEN_ENDPOINTS = ("access.sign_in", "static")

pages = Blueprint("access", __name__)


class Sessions(SecureCookieSessionInterface):
    def get_cookie_secure(self, app: Flask) -> bool:
        return request.is_secure

    def get_cookie_name(self, app: Flask) -> str:
        """Put the port in the cookie's name.

        Cookies ignore ports, so two dashboards on one host would otherwise sign each other out.
        """
        port = request.host.rpartition(":")[2]
        return f"bylgja_{port}" if port.isascii() and port.isdecimal() else "bylgja"


class SignIns:
    """The sessions that are open. A cookie alone is not enough, since a copy outlives sign-out."""

    def __init__(self, lifetime: timedelta) -> None:
        self._lifetime = lifetime
        self._lock = threading.Lock()
        self._ends: dict[str, datetime] = {}

    def open(self) -> str:
        now, session_id = clock.now(), secrets.token_urlsafe(32)
        with self._lock:
            self._ends = {each: end for each, end in self._ends.items() if end > now}
            self._ends[session_id] = now + self._lifetime
        return session_id

    def is_open(self, session_id: str) -> bool:
        end = self._ends.get(session_id)
        return end is not None and end > clock.now()

    def close(self, session_id: str) -> None:
        with self._lock:
            self._ends.pop(session_id, None)


def check_key(workspace: Workspace) -> list[str]:
    """Return any warnings. Raise UsageError if there is no key, or the feed's token equals it."""
    if not (key := workspace.setting(_KEY_NAME)):
        raise UsageError(
            f"{_KEY_NAME} is not set, and `web` does not start without a key. Make one with:\n"
            f'  echo "{_KEY_NAME}=$(openssl rand -hex 24)" >> {workspace.env_file}'
        )
    if (token := workspace.setting(_TOKEN_NAME)) == key:
        raise UsageError(
            f"{_TOKEN_NAME} is the same as {_KEY_NAME}, so whoever sees the feed's URL could use "
            f"the API. Give it a value of its own in {workspace.env_file}: openssl rand -hex 24"
        )
    return [
        f"{name} is short enough to guess. Use {_SHORTEST_GOOD_KEY} or more characters."
        for name, value in ((_KEY_NAME, key), (_TOKEN_NAME, token))
        if value and len(value) < _SHORTEST_GOOD_KEY
    ]


def check_access() -> ResponseReturnValue | None:
    """Refuse or redirect a request that is not authenticated.

    This runs before any view, so an unauthenticated client cannot even learn which routes exist.
    """
    if request.endpoint == "feed.changes":
        _check_feed_token()
        return None
    if is_api_request():
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        # WSGI decodes a header's bytes as Latin-1.
        if scheme.lower() != "bearer" or not _is_key(token.encode("latin-1", "replace").strip()):
            raise Unauthorized(
                f"The key is missing or wrong. Send: Authorization: Bearer {_KEY_NAME}"
            )
        return None
    if request.endpoint not in _OPEN_ENDPOINTS and not is_signed_in():
        if request.method == "GET" and request.endpoint:
            session["wanted"] = _requested_page()
        return redirect(url_for("access.sign_in"), 303)
    if request.method == "POST":
        _check_origin()
        _check_form_token()
    return None


def is_signed_in() -> bool:
    key_digest = _key_digest()
    has_key = bool(key_digest) and hmac.compare_digest(session.get("key_digest", ""), key_digest)
    return has_key and _sign_ins().is_open(session.get("id", ""))


def form_token() -> str:
    """Return the session's CSRF token, which proves that a form came from one of our pages."""
    token: str = session.setdefault("form_token", secrets.token_urlsafe(32))
    return token


@pages.route("/sign-in", methods=["GET", "POST"])
def sign_in() -> ResponseReturnValue:
    if request.method != "POST":
        if is_signed_in():
            return redirect(url_for("pages.overview"), 303)
        return render_template("sign_in.html")
    if not _is_key(request.form.get("key", "").strip().encode()):
        return render_template("sign_in.html", error="That is not the key."), 403
    wanted = session.get("wanted") or url_for("pages.overview")
    _end_session()
    session.permanent = True
    session["id"] = _sign_ins().open()
    session["key_digest"] = _key_digest()
    form_token()  # create it now, or two tabs opened at once would get different tokens
    return redirect(wanted, 303)


@pages.post("/sign-out")
def sign_out() -> ResponseReturnValue:
    _end_session()
    return redirect(url_for("access.sign_in"), 303)


def _end_session() -> None:
    _sign_ins().close(session.get("id", ""))
    session.clear()


def _sign_ins() -> SignIns:
    found: SignIns = current_app.config["SIGN_INS"]
    return found


def _requested_page() -> str | None:
    """Return the page to show after signing in, or None if its address is too long for a cookie."""
    address = iri_to_uri(request.full_path.removesuffix("?"))
    return address if len(address) < 2000 else None


def _check_origin() -> None:
    """Refuse a form that the browser says is from another origin.

    Unlike a comparison of `Origin` with `Host`, this holds behind a proxy that rewrites `Host`.
    """
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise Forbidden("This form came from another site. Open the dashboard and try again.")


def _check_form_token() -> None:
    sent, kept = request.form.get("form_token", ""), session.get("form_token", "")
    if not kept or not hmac.compare_digest(sent.encode(), kept.encode()):
        g.is_form_expired = True
        raise Forbidden(
            "This form has expired, or came from another site. Reload it and try again."
        )


def _check_feed_token() -> None:
    token_digest = _setting_digest(_TOKEN_NAME)
    offered = _digest(request.args.get("token", "").strip().encode())
    # `.env` may have been edited since the start, when the two were found to differ.
    if not hmac.compare_digest(offered, token_digest) or token_digest == _key_digest():
        raise Forbidden(
            f"The feed's token is missing or wrong. Set {_TOKEN_NAME} in `.env`, to another value "
            "than the API key, and add it to the address as ?token=…"
        )


def _is_key(offered: bytes) -> bool:
    """Compare digests, so that the time taken reveals nothing, not even the key's length."""
    return hmac.compare_digest(_digest(offered), _key_digest())


def _key_digest() -> str:
    return _setting_digest(_KEY_NAME)


def _setting_digest(name: str) -> str:
    """Return the digest of the setting's current value, or "" if it is not set."""
    try:
        key = workspace().setting(name)
    except ConfigError:
        raise ServiceUnavailable("`.env` cannot be read. `bylgja validate` says why.") from None
    return _digest(key.encode(errors="surrogateescape")) if key else ""


def _digest(key: bytes) -> str:
    """Return an HMAC under this process's random secret, so a cookie cannot reveal the key."""
    return hmac.new(current_app.config["SECRET_KEY"], key, "sha256").hexdigest()
