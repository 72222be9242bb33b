"""The pages that say more about a product: its stock, its reviews, its manual and its buyer."""

from random import Random

from bylgja.practice.inventory import DEPARTMENTS, ShopItem, products
from bylgja.practice.pages import (
    Reply,
    SiteRequest,
    cards,
    json_error,
    json_reply,
    not_found,
    page,
)

_REVIEWERS = ("Ada", "Bo", "Cleo", "Dag", "Emi", "Finn")
_BUYERS = ("Runa Vale", "Otto Brandt", "Mira Sol")


def stock(request: SiteRequest, sku: str) -> Reply:
    if not (product := _find(request, sku)):
        return json_error(404, "no such product")
    quantity = Random(f"{sku} {request.look.day}").randint(1, 40) if product.is_in_stock else 0
    return json_reply({"sku": sku, "quantity": quantity})


def departments(_request: SiteRequest) -> Reply:
    pairs = zip(DEPARTMENTS, _BUYERS, strict=True)
    return json_reply({department: {"buyer": buyer} for department, buyer in pairs})


def reviews(request: SiteRequest, sku: str) -> Reply:
    if not _find(request, sku):
        return not_found(request)
    dice = Random(sku)
    items = [
        f'<li class="review"><b>{dice.choice(_REVIEWERS)}</b> gave it '
        f'<span class="stars">{dice.randint(2, 5)}</span> stars.</li>'
        for _ in range(dice.randint(1, 20))
    ]
    return page(request, "Reviews", f"<h1>Reviews of {sku}</h1>\n{cards(request, items)}")


def manuals(request: SiteRequest) -> Reply:
    items = [
        f'<li class="manual"><a href="/manuals/{each.sku}.txt">{each.sku}</a></li>'
        for each in products(request.look.day)
    ]
    return page(request, "Manuals", f"<h1>Manuals</h1>\n{cards(request, items)}")


def manual(request: SiteRequest, sku: str) -> Reply:
    if not (product := _find(request, sku)):
        return not_found(request)
    return Reply(f"{product.title}\n\nWipe it with a dry cloth.\n", "text/plain")


def _find(request: SiteRequest, sku: str) -> ShopItem | None:
    return next((each for each in products(request.look.day) if each.sku == sku), None)
