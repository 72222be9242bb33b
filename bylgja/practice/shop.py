"""The shop: its plain pages, a copy that a script builds, a JSON API and a members' area."""

from collections.abc import Iterable
from html import escape

from bylgja.practice.inventory import DEPARTMENTS, ShopItem, products
from bylgja.practice.pages import (
    ACCOUNT,
    NOTICE,
    PAGE_SIZE,
    Reply,
    SiteRequest,
    asset,
    cards,
    facts,
    json_error,
    json_reply,
    json_script,
    not_found,
    page,
)

_CURSOR_PREFIX = "after-"
# Logins keep no state, because several processes may share the work of serving the site.
_FORM_TOKEN = "f0rm-70k3n"
_COOKIE = "member=5e5510n-0f-gu357"


def listing(request: SiteRequest) -> Reply:
    return page(request, "Shop", _listing(request, "shop"))


def detail(request: SiteRequest, slug: str) -> Reply:
    if not (product := _find(request, slug)):
        return not_found(request)
    return page(request, product.title, _detail(request, product))


def departments(request: SiteRequest) -> Reply:
    links = [
        f'<li><a class="department" href="/shop/departments/{name.lower()}">{name}</a></li>'
        for name in DEPARTMENTS
    ]
    return page(request, "Departments", f"<h1>Departments</h1>\n{cards(request, links)}")


def department(request: SiteRequest, slug: str) -> Reply:
    found = [each for each in products(request.look.day) if each.department.lower() == slug]
    if not found:
        return not_found(request)
    name = found[0].department
    return page(request, name, f"<h1>{name}</h1>\n{cards(request, _cards(found, 'shop'))}")


def price_list(request: SiteRequest) -> Reply:
    return page(request, "Price list", f"<h1>Price list</h1>\n{_price_table(request)}")


def _price_table(request: SiteRequest, discount: float = 0) -> str:
    rows = "\n".join(
        f'<tr class="row"><td class="sku">{each.sku}</td><td class="name">{escape(each.title)}</td>'
        f'<td class="price">{_euros(each.price * (1 - discount))}</td></tr>'
        for each in products(request.look.day)
    )
    return f"<table>\n<tr><th>SKU</th><th>Product</th><th>Price</th></tr>\n{rows}\n</table>"


def app_listing(request: SiteRequest) -> Reply:
    return _built_by_script(request, "Shop", _listing(request, "app"))


def app_detail(request: SiteRequest, slug: str) -> Reply:
    if not (product := _find(request, slug)):
        return not_found(request)
    return _built_by_script(request, product.title, _detail(request, product))


def app_endless(request: SiteRequest) -> Reply:
    """Return one page that grows as its button is clicked."""
    content = '<h1>Shop</h1><ul class="cards"></ul><button class="more">Load more</button>'
    return page(request, "Shop", f'{content}\n<script src="/endless.js"></script>')


def app_finder(request: SiteRequest) -> Reply:
    """Return a search form, a Next button and web components, all driven by a script."""
    options = "".join(f"<option>{name}</option>" for name in DEPARTMENTS)
    script = asset("finder.js")
    content = f"""<h1>Product finder</h1>
<form>
<label>Department <select id="department">{options}</select></label>
<label>Results per page <input id="limit" value="4" size="3"></label>
<button class="go">Find</button>
</form>
<div class="cards"></div>
<nav class="pages"><button class="next" hidden>Next</button></nav>
<script>{script}</script>"""
    return page(request, "Product finder", content)


def _built_by_script(request: SiteRequest, title: str, content: str) -> Reply:
    """Return an empty shell, whose script requests the same address again for the content."""
    if "content" in request.values:
        return Reply(content, "text/plain")
    return page(request, title, '<p class="empty">Loading…</p>\n<script src="/app.js"></script>')


def _find(request: SiteRequest, slug: str) -> ShopItem | None:
    return next((each for each in products(request.look.day) if each.slug == slug), None)


def _listing(request: SiteRequest, section: str) -> str:
    return f"<h1>Shop</h1>\n{cards(request, _cards(products(request.look.day), section))}"


def _cards(shown: Iterable[ShopItem], section: str) -> list[str]:
    return [
        f"""<li class="product">
<h2><a href="/{section}/p/{product.slug}">{escape(product.title)}</a></h2>
<p class="card-price">{_euros(product.price)}</p>
</li>"""
        for product in shown
    ]


def _detail(request: SiteRequest, product: ShopItem) -> str:
    rows = {
        "SKU": product.sku,
        "Department": product.department,
        "Material": product.material,
        "Weight": f"{product.weight_kg} kg",
    }
    offer = {"@type": "Offer", "price": f"{product.price:.2f}", "priceCurrency": "EUR"}
    linked_data = {
        "@context": "https://schema.org",
        "@type": "Product",
        "name": product.title,
        "sku": product.sku,
        "offers": offer,
    }
    state = {"product": {"id": product.id, "colour": product.colour}}
    return f"""<article>
<h1>{escape(product.title)}</h1>
<p><strong class="{request.css("price")}">{_euros(product.price)}</strong>
<del class="{request.css("list-price")}">{_euros(product.list_price)}</del></p>
<p class="{request.css("stock")}">{"In stock" if product.is_in_stock else "Sold out"}</p>
<p class="description">{escape(product.description)}</p>
{facts(rows)}
{json_script(linked_data)}
{json_script(state, 'type="application/json" id="state"')}
</article>"""


def _euros(amount: float) -> str:
    return f"€{amount:,.2f}"


def api_listing(request: SiteRequest) -> Reply:
    """Accept `page`, `offset` or `cursor`, and `limit` and `department`, by GET or by POST."""
    department = request.values.get("department")
    found = [each for each in products(request.look.day) if department in (None, each.department)]
    limit = max(request.number("limit", PAGE_SIZE), 1)
    start = request.number("offset", (max(request.number("page", 1), 1) - 1) * limit)
    cursors = [f"{_CURSOR_PREFIX}{each.sku}" for each in found]
    if (cursor := request.values.get("cursor", "")) in cursors:
        start = cursors.index(cursor) + 1
    end = start + limit
    has_more = end < len(found)
    query = f"offset={end}&limit={limit}" + (f"&department={department}" if department else "")
    next_url = f"{request.base}/api/products?{query}" if has_more else None
    body = {
        "notice": NOTICE,
        "total": len(found),
        "products": [_summary(request, each) for each in found[start:end]],
        "next": next_url,
        "next_cursor": cursors[end - 1] if has_more else None,
    }
    return json_reply(body, {"Link": f'<{next_url}>; rel="next"'} if next_url else None)


def api_detail(request: SiteRequest, number: str) -> Reply:
    product = next((each for each in products(request.look.day) if str(each.id) == number), None)
    if not product:
        return json_error(404, "no such product")
    more = {
        "description": product.description,
        "in_stock": product.is_in_stock,
        "specs": {"material": product.material, "weight_kg": product.weight_kg},
    }
    return json_reply(_summary(request, product) | more)


def _summary(request: SiteRequest, product: ShopItem) -> dict[str, object]:
    return {
        "id": product.id,
        "sku": product.sku,
        "title": product.title,
        "department": product.department,
        "price": {"amount": product.price, "currency": "EUR"},
        "url": f"{request.base}/shop/p/{product.slug}",
    }


def login(request: SiteRequest) -> Reply:
    is_posted = request.method == "POST"
    if is_posted and {**ACCOUNT, "token": _FORM_TOKEN}.items() <= request.values.items():
        return _redirect("/members/", f"{_COOKIE}; Path=/members; HttpOnly")
    content = f"""<h1>Log in</h1>
{'<p class="error">That user or password is wrong.</p>' if is_posted else ""}
<p>The user is <code>{ACCOUNT["user"]}</code>, with <code>{ACCOUNT["password"]}</code>.</p>
<form method="post" action="/members/login">
<input type="hidden" name="token" value="{_FORM_TOKEN}">
<label>User <input name="user"></label>
<label>Password <input name="password" type="password"></label>
<button>Log in</button>
</form>"""
    return page(request, "Log in", content)


def logout(_request: SiteRequest) -> Reply:
    return _redirect("/members/login", "member=; Path=/members; Max-Age=0")


def trade_prices(request: SiteRequest) -> Reply:
    if _COOKIE not in request.cookies.split("; "):
        return _redirect("/members/login")
    content = '<h1>Trade prices</h1>\n<p><a class="logout" href="/members/logout">Log out</a></p>'
    return page(request, "Trade prices", f"{content}\n{_price_table(request, discount=0.2)}")


def _redirect(path: str, cookie: str | None = None) -> Reply:
    headers = {"Location": path} | ({"Set-Cookie": cookie} if cookie else {})
    return Reply("", status=303, headers=headers)
