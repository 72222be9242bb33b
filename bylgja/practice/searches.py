"""Pages that answer only with a token, a form's state or a range of dates."""

from html import escape

from bylgja.practice.inventory import DEPARTMENTS, ShopItem, products
from bylgja.practice.pages import (
    ACCOUNT,
    NOTICE,
    PAGE_SIZE,
    Reply,
    SiteRequest,
    json_error,
    json_reply,
    page,
)

# These never change, because several processes may share the work of serving the site.
_SEARCH_TOKEN = "5e4rch-70k3n"
_API_TOKEN = "4p1-70k3n-0f-gu357"
_POSTBACK_SCRIPT = """<script>
function __doPostBack(target, argument) {
  const form = document.forms[0];
  form.__EVENTTARGET.value = target;
  form.__EVENTARGUMENT.value = argument;
  form.submit();
}
</script>"""


def search(request: SiteRequest) -> Reply:
    """A search form, whose results need the token in its hidden input."""
    form = f"""<h1>Search</h1>
<form method="post"><input type="hidden" name="csrf" value="{_SEARCH_TOKEN}">
<label>Name <input name="q"></label> <button>Search</button></form>"""
    if request.method != "POST":
        return page(request, "Search", form)
    if request.values.get("csrf") != _SEARCH_TOKEN:
        return page(request, "Forbidden", "<h1>The form has expired</h1>", 403)
    term = request.values.get("q", "").lower()
    found = [each for each in products(request.look.day) if term in each.title.lower()]
    return page(request, "Search", form + _table(found, max(request.number("page", 1), 1)))


def register(request: SiteRequest) -> Reply:
    """A list that is paged as ASP.NET Web Forms does it."""
    found, number = list(products(request.look.day)), 1
    if request.values.get("__EVENTARGUMENT") == "Page$Next":
        number = request.number("__VIEWSTATE", 0) + 1
    call = "javascript:__doPostBack('grid','Page$Next')"
    link = f'href="{call}"' if number * PAGE_SIZE < len(found) else 'class="aspNetDisabled"'
    content = f"""<h1>Register</h1>
<form method="post" action="./register.aspx">
<input type="hidden" name="__EVENTTARGET"><input type="hidden" name="__EVENTARGUMENT">
<input type="hidden" name="__VIEWSTATE" value="{number}">
{_table(found, number)}
<nav class="pages"><a id="next" {link}>Next</a></nav>
</form>
{_POSTBACK_SCRIPT}"""
    return page(request, "Register", content)


def _table(found: list[ShopItem], number: int) -> str:
    rows = "\n".join(
        f'<tr class="row"><td class="sku">{each.sku}</td><td class="name">{escape(each.title)}</td>'
        "</tr>"
        for each in found[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    )
    return f"<table>{rows}</table>"


def api_catalogue(_request: SiteRequest) -> Reply:
    return json_reply({"notice": NOTICE, "departments": [{"name": name} for name in DEPARTMENTS]})


def api_updates(request: SiteRequest) -> Reply:
    """The products that were last changed on or after the date in `since`."""
    since = request.values.get("since", "")
    updates = [
        {"sku": each.sku, "price": each.price}
        for each in products(request.look.day)
        if each.updated.isoformat() >= since
    ]
    return json_reply({"notice": NOTICE, "updates": updates})


def api_token(request: SiteRequest) -> Reply:
    if request.method != "POST" or not ACCOUNT.items() <= request.values.items():
        return json_error(401, "wrong user or password")
    return json_reply({"access_token": _API_TOKEN})


def api_stock(request: SiteRequest) -> Reply:
    if request.authorization != f"Bearer {_API_TOKEN}":
        return json_error(401, "POST to /api/token first")
    stock = [{"sku": each.sku, "in_stock": each.is_in_stock} for each in products(request.look.day)]
    return json_reply({"notice": NOTICE, "stock": stock})
