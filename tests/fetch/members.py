from urllib.parse import parse_qsl

from bylgja.config.source import Login
from tests.fetch.support import redirect
from tests.support.site import Reply

FORM = """<form method="post" action="/session"><input type="hidden" name="token" value="t0k">
<input name="user"><input name="password" type="password"></form>"""


class Members:
    """A site whose pages need a login. `locked` is what they answer without one."""

    def __init__(self, site, locked=None):
        self.site = site
        self.locked = locked or redirect("/login?next=/x")
        self.logins = 0
        self.session = None
        site["/login"] = Reply(FORM, headers={"Set-Cookie": "csrf=c1"})
        site["/session"] = self._log_in
        site.fallback = self.guarded(lambda visit: f"<a class=out>Log out</a> {visit.path}")

    def login(self, password="hunter2", success_selector="a.out"):
        return Login(
            self.site.url("/login"), {"user": "ann", "password": password}, success_selector
        )

    def expire(self):
        self.session = None

    def guarded(self, page):
        def answer(visit):
            cookies = (visit.headers["Cookie"] or "").split("; ")
            return page(visit) if self.session in cookies else self.locked

        return answer

    def _log_in(self, visit):
        form = dict(parse_qsl(visit.body.decode()))
        is_genuine = "csrf=c1" in visit.headers["Cookie"] and visit.headers["Referer"]
        if not is_genuine or form != {"token": "t0k", "user": "ann", "password": "hunter2"}:
            return FORM
        self.logins += 1
        self.session = f"sid={self.logins}"
        return redirect("/home", 303, **{"Set-Cookie": f"{self.session}; HttpOnly"})
