"""One example a field must give a config that gets every record right."""

import re
from html import unescape
from pathlib import Path

import pytest

from bylgja.practice.inventory import companies, jobs, products
from bylgja.practice.serving import demo_site
from tests.authoring.making import new
from tests.support.needs import need_file
from tests.support.ports import free_port
from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("unpaced")


def records_from(home, url, examples):
    new(home.workspace, "made", url, [f"{name}={value}" for name, value in examples.items()])
    assert crawl_here(home, "made").status == "success"
    return stored(home, "made")


def assert_right(records, wanted):
    def first_value(values):
        return next(values[name] for name in wanted[0])

    found = sorted((dict(record.values) for record in records), key=first_value)
    for values, truth in zip(found, sorted(wanted, key=first_value), strict=True):
        assert values == truth


def product(each):
    stock = "In stock" if each.is_in_stock else "Sold out"
    names = ("title", "price", "list_price", "description", "sku", "department", "material")
    return {name: getattr(each, name) for name in names} | {"stock": stock}


def job(each):
    names = ("title", "company", "location", "salary", "description")
    values = {name: getattr(each, name) for name in names}
    return values | {"skills": list(each.skills), "posted": each.posted.isoformat()}


def company(each):
    values = {n: getattr(each, n) for n in ("name", "description", "email", "founded", "staff")}
    return values | {"destinations": list(each.destinations), "services": list(each.services)}


@pytest.mark.parametrize(
    ("path", "items", "truth"),
    [("shop/", products, product), ("jobs/", jobs, job), ("travel/", companies, company)],
)
def test_on_the_practice_sites(home, path, items, truth):
    home.env["BYLGJA_PRACTICE_PORT"] = str(free_port())
    wanted = [truth(each) for each in items(1)]
    examples = {n: v[0] if isinstance(v, list) else v for n, v in wanted[1].items()}
    with demo_site(home.workspace) as address:
        records = records_from(home, address + path, examples)
    assert_right(records, wanted)


def serve(site, folder, first_page, package):
    root = Path("/usr/share/doc", folder)
    need_file(root / first_page, package)

    def answer(visit):
        file = root / visit.path[1:]
        return file.read_bytes() if file.is_file() else Reply("not found", 404)

    site.fallback = answer
    return lambda path: (root / path).read_text(encoding="utf-8")


def plain(markup):
    return unescape(re.sub("<[^>]*>", "", markup)).strip()


def test_on_the_list_of_sqlites_functions(home, site):
    read = serve(site, "sqlite3", "c3ref/funclist.html", "sqlite3-doc")
    listed = re.findall(
        r"<li><a href='\.\./(c3ref/[^'#]+)[^>]*>(\w+)</a>", read("c3ref/funclist.html")
    )
    wanted = [
        {
            "name": name,
            "title": plain(re.findall("<h2>(.*?)</h2>", read(path), re.S)[1]),
            "signature": plain(re.search("<blockquote><pre>(.*?)</pre>", read(path), re.S)[1]),
        }
        for path, name in listed
    ]
    records = records_from(home, site.url("/c3ref/funclist.html"), wanted[0])
    assert len(wanted) > 250
    assert_right(records, wanted)


def test_on_the_chapters_of_pythons_library_reference(home, site):
    read = serve(site, "python3.11/html", "library/index.html", "python3.11-doc")
    chapters = re.findall(r'toctree-l1"><a [^>]*href="([^"]+)"', read("library/index.html"))
    headings = (re.search("<h1>(.*?)</h1>", read(f"library/{path}"))[1] for path in chapters)
    wanted = [{"title": plain(heading).removesuffix("¶")} for heading in headings]
    records = records_from(home, site.url("/library/index.html"), wanted[1])
    assert len(wanted) > 30
    assert_right(records, wanted)
