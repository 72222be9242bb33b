"""The shop as a JSON API, which pages in every common way at once."""

from bylgja.practice.inventory import Product, products
from bylgja.practice.pages import NOTICE, PAGE_SIZE, Reply, Visit, json_reply

_CURSOR_PREFIX = "after-"


def listing(visit: Visit) -> Reply:
    """Takes `page`, `offset` or `cursor`, and `limit` and `department`, by GET or by POST."""
    department = visit.values.get("department")
    found = [each for each in products(visit.look.day) if department in (None, each.department)]
    limit = max(visit.number("limit", PAGE_SIZE), 1)
    start = visit.number("offset", (max(visit.number("page", 1), 1) - 1) * limit)
    cursors = [f"{_CURSOR_PREFIX}{each.sku}" for each in found]
    if (cursor := visit.values.get("cursor", "")) in cursors:
        start = cursors.index(cursor) + 1
    end = start + limit
    has_more = end < len(found)
    query = f"offset={end}&limit={limit}" + (f"&department={department}" if department else "")
    next_url = f"{visit.base}/api/products?{query}" if has_more else None
    body = {
        "notice": NOTICE,
        "total": len(found),
        "products": [_summary(visit, each) for each in found[start:end]],
        "next": next_url,
        "next_cursor": cursors[end - 1] if has_more else None,
    }
    return json_reply(body, {"Link": f'<{next_url}>; rel="next"'} if next_url else None)


def detail(visit: Visit, number: str) -> Reply:
    product = next((each for each in products(visit.look.day) if str(each.id) == number), None)
    if not product:
        return Reply('{"error": "no such product"}', "application/json", 404)
    more = {
        "description": product.description,
        "in_stock": product.is_in_stock,
        "specs": {"material": product.material, "weight_kg": product.weight_kg},
    }
    return json_reply(_summary(visit, product) | more)


def _summary(visit: Visit, product: Product) -> dict[str, object]:
    return {
        "id": product.id,
        "sku": product.sku,
        "title": product.title,
        "department": product.department,
        "price": {"amount": product.price, "currency": "EUR"},
        "url": f"{visit.base}/shop/p/{product.slug}",
    }
