"""The login area. It keeps no state, because several processes may serve the site by turns."""

from bylgja.practice.pages import Reply, Visit, page
from bylgja.practice.shop import price_table

_ACCOUNT = {"user": "guest", "password": "open-sesame"}
_FORM_TOKEN = "f0rm-70k3n"
_COOKIE = "member=5e5510n-0f-gu357"


def login(visit: Visit) -> Reply:
    is_posted = visit.method == "POST"
    if is_posted and {**_ACCOUNT, "token": _FORM_TOKEN}.items() <= visit.values.items():
        return _redirect("/members/", f"{_COOKIE}; Path=/members; HttpOnly")
    content = f"""<h1>Log in</h1>
{'<p class="error">That user or password is wrong.</p>' if is_posted else ""}
<p>The user is <code>{_ACCOUNT["user"]}</code>, with <code>{_ACCOUNT["password"]}</code>.</p>
<form method="post" action="/members/login">
<input type="hidden" name="token" value="{_FORM_TOKEN}">
<label>User <input name="user"></label>
<label>Password <input name="password" type="password"></label>
<button>Log in</button>
</form>"""
    return page(visit, "Log in", content)


def logout(_visit: Visit) -> Reply:
    return _redirect("/members/login", "member=; Path=/members; Max-Age=0")


def trade_prices(visit: Visit) -> Reply:
    if _COOKIE not in visit.cookies.split("; "):
        return _redirect("/members/login")
    content = '<h1>Trade prices</h1>\n<p><a class="logout" href="/members/logout">Log out</a></p>'
    return page(visit, "Trade prices", f"{content}\n{price_table(visit, discount=0.2)}")


def _redirect(path: str, cookie: str | None = None) -> Reply:
    headers = {"Location": path} | ({"Set-Cookie": cookie} if cookie else {})
    return Reply("", status=303, headers=headers)
