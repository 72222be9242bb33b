"""Each hostile answer costs one error, through the real command with its memory capped."""

import gzip
import json
import resource
import time
from itertools import chain, repeat
from string import ascii_lowercase

from tests.support.site import Raw, Reply

MEMORY_BYTES = 500_000_000
OK = b"HTTP/1.1 200 OK\r\n"


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def gigabyte_of_gzip():
    return gzip.compress(b" " * 25_000_000) * 40


def dripped_headers():
    yield OK
    while True:
        time.sleep(0.2)
        yield b"x"


def entity_bomb():
    levels = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    return f'<!DOCTYPE urlset [<!ENTITY e0 "ha">{levels}]>{pages("&e10;")}'


def pages(*urls):
    return f"<urlset>{''.join(f'<url><loc>{url}</loc></url>' for url in urls)}</urlset>"


def index(*urls):
    children = "".join(f"<sitemap><loc>{url}</loc></sitemap>" for url in urls)
    return f"<sitemapindex>{children}</sitemapindex>"


def crawl_capped(site, home, **request):
    config = {
        "sources": [{"sitemap": site.url("/index.xml")}],
        "fields": {"title": {"selector": "h1"}},
        "request": request,
    }
    home.config("bombs", config)
    done = home.run("crawl", "--source", "bombs", "--json", code=3, preexec_fn=cap_memory)
    [run] = json.loads(done.stdout)
    assert run["error_count"] == len(run["errors"])
    return run, sorted(
        (each["url"].removeprefix(site.base), each["kind"]) for each in run["errors"]
    )


def test_each_bomb_costs_one_error_and_the_good_pages_are_stored(site, home):
    packed = gigabyte_of_gzip()
    good = [f"/p/{number}" for number in range(40)]
    site.fallback = lambda visit: Reply(f"<h1>{visit.path}</h1>", delay=0.1)
    site["/robots.txt"] = ""
    site["/packed"] = Reply(packed, headers={"Content-Encoding": "gzip"})
    site["/endless"] = lambda _: Raw(chain([OK, b"\r\n"], repeat(b"<p>more</p>" * 10_000)))
    site["/dripped"] = lambda _: Raw(dripped_headers())
    site["/loop"] = Reply(status=302, headers={"Location": "/loop"})
    site["/pages.xml"] = pages(*good[:20], "/packed", "/endless", "/dripped", "/loop", *good[20:])
    site["/entities.xml"] = entity_bomb()
    site["/packed.xml.gz"] = Reply(packed, headers={"Content-Type": "application/gzip"})
    for level in range(10):  # it includes itself under ever new names
        site[f"/self.xml?{level}"] = index(f"/self.xml?{level + 1}")
    site["/index.xml"] = index(
        "/index.xml", "/pages.xml", "/entities.xml", "/packed.xml.gz", "/self.xml?0"
    )

    run, errors = crawl_capped(site, home, timeout=5, concurrency=32)

    assert errors == [
        ("/dripped", "timeout"),
        ("/endless", "too_large"),
        ("/entities.xml", "parse"),
        ("/index.xml", "parse"),
        ("/loop", "redirect"),
        ("/packed", "too_large"),
        ("/packed.xml.gz", "parse"),
        ("/self.xml?4", "parse"),
    ]
    assert run["records_added"] == len(good)
    assert site.paths().count("/index.xml") == 1


def test_bombs_side_by_side_and_a_page_of_countless_attributes_cost_one_error_each(site, home):
    crowded_tag = f"<br {' '.join(f'{letter}=1' for letter in ascii_lowercase)}>".encode()
    gzipped = {"Content-Encoding": "gzip"}
    bombs = [f"/packed/{number}" for number in range(4)]
    site.fallback = Reply(gigabyte_of_gzip(), headers=gzipped)
    site["/robots.txt"] = ""
    site["/tree"] = Reply(gzip.compress(crowded_tag * 150_000), headers=gzipped)
    site["/first"] = site["/last"] = "<h1>Lamp</h1>"
    site["/index.xml"] = pages("/first", *bombs, "/tree", "/last")

    run, errors = crawl_capped(site, home)

    assert errors == [*((bomb, "too_large") for bomb in bombs), ("/tree", "parse")]
    assert run["records_added"] == 2
