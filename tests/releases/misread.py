"""Pages that release 1.0.0 read differently, and the backup that it made after crawling them.

The backup also holds an alert that was never delivered. To make it again, install 1.0.0 and run:
python -m tests.releases.misread PATH/TO/ITS/bylgja
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.releases.fixture import FOLDER, serve
from tests.support.home import Home
from tests.support.site import Reply, Site

BACKUPS = FOLDER / "1.0.0-backup"
SHOP = "http://shop.example"
ALERT_URL = "http://alerts.example/hook"
NUMBERS = range(1, 7)
_PRICE = {"selector": ".price", "type": "number"}
_WATCH = [{"on": kind} for kind in ("added", "changed", "removed")]
_BOXES = {"sources": [{"url": f"{SHOP}/list"}], "watch": _WATCH}
CONFIGS = {
    "pages": _BOXES
    | {
        "listing": {"item_selector": "li", "link_selector": "a", "fields": {"listed": _PRICE}},
        "fields": {
            "title": {"selector": "h1"},
            "price": _PRICE,
            "loose": {"selector": ".loose", "type": "number"},
            "offer": {"retrieve": "jsonld", "path": "Product.offers.price", "type": "number"},
            "day": {"selector": "time", "type": "date"},
            "mail": {"selector": ".mail"},
            "link": {"selector": "a.more"},
            "bold": {"selector": "b", "multiple": True},
        },
    },
    "boxes": _BOXES
    | {"listing": {"item_selector": "li"}, "fields": {"title": {"selector": "a"}, "price": _PRICE}},
    "keyed": _BOXES
    | {
        "listing": {"item_selector": "li", "link_selector": "a"},
        "key": ["mail"],
        "fields": {"title": {"selector": "h1"}, "mail": {"selector": ".mail", "attr": "href"}},
    },
    "masked": _BOXES
    | {
        "sources": [{"url": f"{SHOP}/list?countryKey=Portugal"}],
        "listing": {"item_selector": "li", "link_selector": "a"},
        "fields": {"title": {"selector": "h1"}, "country": {"selector": "address"}},
    },
}


def price(whole):
    return f'<p class="price">${whole}<span class="cents">49</span></p>'


def page(number):
    masked = "00" + f"lamp{number}@shop.example".encode().hex()
    prices = [{"price": 90 + number, "priceType": "ListPrice"}, {"price": 80 + number}]
    product = {"@type": "Product", "offers": {"@type": "Offer", "priceSpecification": prices}}
    return (
        f'<script type="application/ld+json">{json.dumps(product)}</script>'
        f'<h1>Lamp {number}</h1>{price(30 + number)}<p class="loose">${number}5 49</p>'
        f"<time>Tue, 0{number} Mar 16 10:00:00 GMT</time><address>Portugal</address>"
        f'<a class="mail" href="/cdn-cgi/l/email-protection#{masked}">'
        f'<span data-cfemail="{masked}">[email&#160;protected]</span></a>'
        f'<p><a class="more" href="/more"/>More of lamp {number}</a></p>'
        f"<div><b>Brass<p>and {number}</b> more</div>"
    )


def pages():
    boxes = "".join(f'<li><a href="/p/{n}">Lamp {n}</a>{price(30 + n)}</li>' for n in NUMBERS)
    listings = dict.fromkeys((f"{SHOP}/list", f"{SHOP}/list?countryKey=Portugal"), boxes)
    return listings | {f"{SHOP}/p/{number}": page(number) for number in NUMBERS}


def configure(home, site):
    serve(site, home, pages())
    home.env["BYLGJA_ALERT_URLS"] = ALERT_URL.replace("http", "json", 1)
    for name, config in CONFIGS.items():
        home.config(name, config)


def main(program):
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Home(Path(scratch))) as home,
        closing(Site()) as site,
    ):

        def run(*words):
            options = {"env": os.environ | home.env, "cwd": scratch, "text": True}
            return subprocess.check_output([program, *words], **options)

        assert run("--version").split()[-1] == "1.0.0"
        configure(home, site)
        site[ALERT_URL] = Reply("", 500)
        site[f"{SHOP}/p/1"] = page(1).replace("Lamp 1", "Old lamp")
        run("crawl", "--source", "pages")
        site[f"{SHOP}/p/1"] = page(1)
        run("crawl", "--source", "all")
        run("db", "backup")
        shutil.rmtree(BACKUPS, ignore_errors=True)
        shutil.copytree(home.path / "data" / "backups", BACKUPS)


if __name__ == "__main__":
    main(sys.argv[1])
