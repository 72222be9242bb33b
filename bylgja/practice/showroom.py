"""Pages whose data is nested, or stands in another format: a script, a table, lines or CSV."""

import json
from html import escape

from bylgja.practice.inventory import ShopItem, jobs, products
from bylgja.practice.pages import PAGE_SIZE, Reply, SiteRequest, json_reply, page


def ranges(request: SiteRequest) -> Reply:
    boxes = "\n".join(map(_range, products(request.look.day)[:6]))
    return page(request, "Showroom", f'<h1>Showroom</h1><ul class="cards">{boxes}</ul>')


def _range(product: ShopItem) -> str:
    sizes = {"Small": f"€{product.price:.2f}", "Large": f"€{product.price + 10:.2f}", "Custom": ""}
    variants = "".join(
        f'<li class="variant"><b class="size">{size}</b> '
        + (f'<span class="price">{price}</span>' if price else "on request")
        + "</li>"
        for size, price in list(sizes.items())[: product.id % 4]
    )
    return f"""<li class="range"><h2>{escape(product.title)} <small class="badge">New</small></h2>
<p class="sku">{product.sku}</p><ul>{variants}</ul>
<address>Hall {product.id}<br>{product.id} Harbour Road<br>101 Reykjavík</address></li>"""


def state(request: SiteRequest) -> Reply:
    number, everything = max(request.number("page", 1), 1), products(request.look.day)
    items = ", ".join(
        f"{{sku: '{each.sku}', name: {json.dumps(each.title)}, price: {each.price}}}"
        for each in everything[(number - 1) * PAGE_SIZE : number * PAGE_SIZE]
    )
    following = f"'?page={number + 1}'" if number * PAGE_SIZE < len(everything) else "null"
    data = f"{{catalog: {{items: [{items}], total: {len(everything)}, next: {following}}}}}"
    content = f"<h1>Catalogue</h1><p>See the source.</p><script>window.STATE = {data};</script>"
    return page(request, "Catalogue", content)


def fragment(request: SiteRequest) -> Reply:
    markup = "".join(
        f'<li><a href="/shop/p/{each.slug}">{escape(each.title)}</a></li>'
        for each in products(request.look.day)[:PAGE_SIZE]
    )
    return json_reply({"html": markup})


def hours(request: SiteRequest) -> Reply:
    content = """<h1>Opening hours</h1>
<table class="hours">
<tr><th>Shop</th><th>Day</th><th>Opens</th><th>Closes</th></tr>
<tr><td rowspan="2">Harbour</td><td>Saturday</td><td>10:00</td><td>18:00</td></tr>
<tr><td>Sunday</td><td colspan="2">closed</td></tr>
<tr><td>Old Town</td><td>Saturday</td><td>11:00</td><td>16:00</td></tr>
</table>
<h2>Delivery</h2>
<pre id="rates">Zone;Days
Town;1
Islands;4</pre>"""
    return page(request, "Opening hours", content)


def latest_jobs(request: SiteRequest) -> Reply:
    rows = "".join(
        f"<li><b>{escape(each.title)}</b> <time>{number + 2} days ago</time></li>"
        for number, each in enumerate(jobs(request.look.day)[:3])
    )
    return page(request, "Latest jobs", f'<h1>Latest jobs</h1><ul class="latest">{rows}</ul>')
