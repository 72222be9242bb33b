"""The practice site's map: a pure function from a visit to a reply."""

import re
from collections.abc import Callable
from importlib.resources import files

from bylgja.practice import api, jobs, members, shop, travel
from bylgja.practice.inventory import products
from bylgja.practice.pages import NOTICE, Reply, Visit, not_found, page

_SECTIONS = (
    ("/travel/", "Travel directory", "Numbered pages of companies, each with a profile."),
    ("/shop/", "Shop", "Prices that move, with JSON-LD and embedded JSON."),
    ("/jobs/", "Job board", "Pages joined by a next link."),
    ("/shop/departments/", "Departments", "An index above the listings."),
    ("/shop/price-list", "Price list", "One table, with no links."),
    ("/app/", "Script-built shop", "The same shop, empty until its script has run."),
    ("/app/endless", "Endless list", "Grows with a load-more button."),
    ("/api/products", "JSON API", "Pages by number, offset, cursor, next URL and Link header."),
    ("/members/", "Trade prices", "Behind a login form."),
    ("/sitemap.xml", "Sitemap", "Every product, with the day of its last change."),
    ("/jobs/feed.xml", "Feed", "The ten latest jobs, as RSS."),
    ("/robots.txt", "robots.txt", "What a crawler may ask for."),
)


def answer(visit: Visit) -> Reply:
    for pattern, view in _ROUTES.items():
        if match := re.fullmatch(pattern, visit.path):
            return view(visit, *match.groups())
    return not_found(visit)


def _home(visit: Visit) -> Reply:
    sections = [
        f'<li><h2><a href="{path}">{title}</a></h2><p>{summary}</p></li>'
        for path, title, summary in _SECTIONS
    ]
    content = f"""<h1>Something to crawl</h1>
<p>This is the site on day <span class="day">{visit.look.day}</span>. Move on with
<code>bylgja demo --day 2</code>, or rename its classes with <code>--redesign</code>.</p>
<ul class="cards">{"".join(sections)}</ul>"""
    return page(visit, "Home", content)


def _robots(visit: Visit) -> Reply:
    rules = f"User-agent: *\nDisallow: /members/logout\n\nSitemap: {visit.base}/sitemap.xml"
    return Reply(f"# {NOTICE}\n{rules}\n", "text/plain")


def _sitemap(visit: Visit) -> Reply:
    sections = (
        f"<url><loc>{visit.base}/{name}/</loc></url>" for name in ("travel", "shop", "jobs")
    )
    wares = (
        f"<url><loc>{visit.base}/shop/p/{each.slug}</loc><lastmod>{each.updated}</lastmod></url>"
        for each in products(visit.look.day)
    )
    lines = (
        '<?xml version="1.0" encoding="utf-8"?>',
        '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">',
        *sections,
        *wares,
        "</urlset>\n",
    )
    return Reply("\n".join(lines), "application/xml")


def _asset(_visit: Visit, name: str) -> Reply:
    text = (files("bylgja.practice") / "assets" / name).read_text(encoding="utf-8")
    return Reply(text, "text/css" if name.endswith(".css") else "text/javascript")


_ROUTES: dict[str, Callable[..., Reply]] = {
    r"/": _home,
    r"/robots\.txt": _robots,
    r"/sitemap\.xml": _sitemap,
    r"/(style\.css|app\.js|endless\.js)": _asset,
    r"/travel/?": travel.listing,
    r"/travel/dmc/(.+)": travel.detail,
    r"/shop/?": shop.listing,
    r"/shop/p/(.+)": shop.detail,
    r"/shop/departments/?": shop.departments,
    r"/shop/departments/(.+)": shop.department,
    r"/shop/price-list": shop.price_list,
    r"/app/?": shop.twin_listing,
    r"/app/p/(.+)": shop.twin_detail,
    r"/app/endless": shop.twin_endless,
    r"/jobs/?": jobs.listing,
    r"/jobs/view/(.+)": jobs.detail,
    r"/jobs/feed\.xml": jobs.feed,
    r"/api/products": api.listing,
    r"/api/products/(.+)": api.detail,
    r"/members/?": members.trade_prices,
    r"/members/login": members.login,
    r"/members/logout": members.logout,
}
