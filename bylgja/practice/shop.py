"""The shop, and its twin whose pages a script builds."""

from collections.abc import Iterable
from html import escape

from bylgja.practice.inventory import DEPARTMENTS, Product, products
from bylgja.practice.pages import Reply, Visit, cards, facts, json_script, not_found, page


def listing(visit: Visit) -> Reply:
    return page(visit, "Shop", _listing(visit, "shop"))


def detail(visit: Visit, slug: str) -> Reply:
    product = _find(visit, slug)
    return page(visit, product.title, _detail(visit, product)) if product else not_found(visit)


def departments(visit: Visit) -> Reply:
    links = [
        f'<li><a class="department" href="/shop/departments/{name.lower()}">{name}</a></li>'
        for name in DEPARTMENTS
    ]
    return page(visit, "Departments", f"<h1>Departments</h1>\n{cards(visit, links)}")


def department(visit: Visit, slug: str) -> Reply:
    found = [each for each in products(visit.look.day) if each.department.lower() == slug]
    if not found:
        return not_found(visit)
    name = found[0].department
    return page(visit, name, f"<h1>{name}</h1>\n{cards(visit, _cards(found, 'shop'))}")


def price_list(visit: Visit) -> Reply:
    return page(visit, "Price list", f"<h1>Price list</h1>\n{price_table(visit)}")


def price_table(visit: Visit, discount: float = 0) -> str:
    rows = "\n".join(
        f'<tr class="row"><td class="sku">{each.sku}</td><td class="name">{escape(each.title)}</td>'
        f'<td class="price">{_euros(each.price * (1 - discount))}</td></tr>'
        for each in products(visit.look.day)
    )
    return f"<table>\n<tr><th>SKU</th><th>Product</th><th>Price</th></tr>\n{rows}\n</table>"


def twin_listing(visit: Visit) -> Reply:
    return _built_by_script(visit, "Shop", _listing(visit, "app"))


def twin_detail(visit: Visit, slug: str) -> Reply:
    if not (product := _find(visit, slug)):
        return not_found(visit)
    return _built_by_script(visit, product.title, _detail(visit, product))


def twin_endless(visit: Visit) -> Reply:
    """One page that grows as its button is clicked."""
    content = '<h1>Shop</h1><ul class="cards"></ul><button class="more">Load more</button>'
    return page(visit, "Shop", f'{content}\n<script src="/endless.js"></script>')


def _built_by_script(visit: Visit, title: str, content: str) -> Reply:
    """An empty shell, whose script asks for the same address again to get what goes in it."""
    if "content" in visit.values:
        return Reply(content, "text/plain")
    return page(visit, title, '<p class="empty">Loading…</p>\n<script src="/app.js"></script>')


def _find(visit: Visit, slug: str) -> Product | None:
    return next((each for each in products(visit.look.day) if each.slug == slug), None)


def _listing(visit: Visit, section: str) -> str:
    return f"<h1>Shop</h1>\n{cards(visit, _cards(products(visit.look.day), section))}"


def _cards(shown: Iterable[Product], section: str) -> list[str]:
    return [
        f"""<li class="product">
<h2><a href="/{section}/p/{product.slug}">{escape(product.title)}</a></h2>
<p class="card-price">{_euros(product.price)}</p>
</li>"""
        for product in shown
    ]


def _detail(visit: Visit, product: Product) -> str:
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
<p><strong class="{visit.css("price")}">{_euros(product.price)}</strong>
<del class="{visit.css("list-price")}">{_euros(product.list_price)}</del></p>
<p class="{visit.css("stock")}">{"In stock" if product.is_in_stock else "Sold out"}</p>
<p class="description">{escape(product.description)}</p>
{facts(rows)}
{json_script(linked_data)}
{json_script(state, 'type="application/json" id="state"')}
</article>"""


def _euros(amount: float) -> str:
    return f"€{amount:,.2f}"
