"""The practice site's routes: a pure function from a request to a reply."""

import re
from collections.abc import Callable

from bylgja.practice import directories, files, further, searches, shop, showroom
from bylgja.practice.inventory import products
from bylgja.practice.pages import NOTICE, Reply, SiteRequest, asset, not_found, page

_SECTIONS = (
    ("/travel/", "Travel directory", "Numbered pages of companies, each with a profile."),
    ("/shop/", "Shop", "Prices that move, with JSON-LD and embedded JSON."),
    ("/jobs/", "Job board", "Pages joined by a next link."),
    ("/shop/departments/", "Departments", "An index above the listings."),
    ("/shop/price-list", "Price list", "One table, with no links."),
    ("/showroom/", "Showroom", "Products with variants and addresses."),
    ("/showroom/catalogue", "Catalogue", "Its items stand only in a script."),
    ("/showroom/hours", "Opening hours", "A table with merged cells, and a CSV text."),
    ("/app/", "Script-built shop", "The same shop, empty until its script has run."),
    ("/app/endless", "Endless list", "Grows with a load-more button."),
    ("/app/finder", "Product finder", "A search form, a Next button and web components."),
    ("/api/products", "JSON API", "Pages by number, offset, cursor, next URL and Link header."),
    ("/manuals/", "Manuals", "A file to download for each product."),
    ("/search", "Search", "A form whose results need its hidden token."),
    ("/register.aspx", "Register", "Pages joined by ASP.NET postbacks."),
    ("/members/", "Trade prices", "Behind a login form."),
    ("/downloads/", "Downloads", "Price lists as CSV, zip and JSON Lines, and PDF data sheets."),
    ("/sitemap.xml", "Sitemap", "Every product, with the day of its last change."),
    ("/jobs/feed.xml", "Feed", "The ten latest jobs, as RSS."),
    ("/robots.txt", "robots.txt", "What a crawler may ask for."),
)


def answer(request: SiteRequest) -> Reply:
    for pattern, view in _ROUTES.items():
        if match := re.fullmatch(pattern, request.path):
            return view(request, *match.groups())
    return not_found(request)


def _home(request: SiteRequest) -> Reply:
    sections = [
        f'<li><h2><a href="{path}">{title}</a></h2><p>{summary}</p></li>'
        for path, title, summary in _SECTIONS
    ]
    content = f"""<h1>Something to crawl</h1>
<p>This is the site on day <span class="day">{request.look.day}</span>. Move on with
<code>bylgja demo --day 2</code>, or rename its classes with <code>--redesign</code>.</p>
<ul class="cards">{"".join(sections)}</ul>"""
    return page(request, "Home", content)


def _robots(request: SiteRequest) -> Reply:
    rules = f"User-agent: *\nDisallow: /members/logout\n\nSitemap: {request.base}/sitemap.xml"
    return Reply(f"# {NOTICE}\n{rules}\n", "text/plain")


def _sitemap(request: SiteRequest) -> Reply:
    sections = (
        f"<url><loc>{request.base}/{name}/</loc></url>" for name in ("travel", "shop", "jobs")
    )
    wares = (
        f"<url><loc>{request.base}/shop/p/{each.slug}</loc><lastmod>{each.updated}</lastmod></url>"
        for each in products(request.look.day)
    )
    lines = (
        '<?xml version="1.0" encoding="utf-8"?>',
        '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">',
        *sections,
        *wares,
        "</urlset>\n",
    )
    return Reply("\n".join(lines), "application/xml")


def _asset(_request: SiteRequest, name: str) -> Reply:
    return Reply(asset(name), "text/css" if name.endswith(".css") else "text/javascript")


_ROUTES: dict[str, Callable[..., Reply]] = {
    r"/": _home,
    r"/robots\.txt": _robots,
    r"/sitemap\.xml": _sitemap,
    r"/(style\.css|app\.js|endless\.js)": _asset,
    r"/travel/?": directories.company_listing,
    r"/travel/dmc/(.+)": directories.company_detail,
    r"/shop/?": shop.listing,
    r"/shop/p/(.+)": shop.detail,
    r"/shop/departments/?": shop.departments,
    r"/shop/departments/(.+)": shop.department,
    r"/shop/price-list": shop.price_list,
    r"/showroom/?": showroom.ranges,
    r"/showroom/catalogue": showroom.state,
    r"/showroom/more\.json": showroom.fragment,
    r"/showroom/hours": showroom.hours,
    r"/jobs/latest": showroom.latest_jobs,
    r"/app/?": shop.app_listing,
    r"/app/p/(.+)": shop.app_detail,
    r"/app/finder": shop.app_finder,
    r"/app/endless": shop.app_endless,
    r"/jobs/?": directories.job_listing,
    r"/jobs/view/(.+)": directories.job_detail,
    r"/jobs/feed\.xml": directories.job_feed,
    r"/api/products": shop.api_listing,
    r"/api/products/(.+)": shop.api_detail,
    r"/downloads/": files.index,
    r"/downloads/(prices[\d-]*\.csv)": files.price_list,
    r"/downloads/departments\.zip": files.departments,
    r"/downloads/products\.jsonl": files.json_lines,
    r"/downloads/sheets/(.+)\.pdf": files.data_sheet,
    r"/api/stock/(.+)": further.stock,
    r"/api/departments": further.departments,
    r"/reviews/(.+)": further.reviews,
    r"/manuals/": further.manuals,
    r"/manuals/(.+)\.txt": further.manual,
    r"/api/catalogue": searches.api_catalogue,
    r"/api/updates": searches.api_updates,
    r"/api/token": searches.api_token,
    r"/api/stock": searches.api_stock,
    r"/search": searches.search,
    r"/register\.aspx": searches.register,
    r"/members/?": shop.trade_prices,
    r"/members/login": shop.login,
    r"/members/logout": shop.logout,
}
