"""The obvious crawler, to compare with: requests and lxml on 16 threads, storing nothing."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import lxml.html
import requests

from benchmarks.catalogue import CONFIG

_own = threading.local()


def page(url: str) -> lxml.html.HtmlElement:
    if not hasattr(_own, "session"):
        _own.session = requests.Session()
    return lxml.html.fromstring(_own.session.get(url, timeout=30).content)


def record(url: str) -> dict[str, str]:
    tree, values = page(url), {"_url": url}
    for name, field in CONFIG["fields"].items():
        element = tree.cssselect(field["selector"])[0]
        values[name] = element.get(field["attr"]) if "attr" in field else element.text_content()
    return values


def main() -> None:
    url, records = f"{sys.argv[1]}/list/0.html", []
    with ThreadPoolExecutor(CONFIG["request"]["concurrency"]) as pool:
        while url:
            tree = page(url)
            links = tree.cssselect(CONFIG["listing"]["link_selector"])
            records += [pool.submit(record, urljoin(url, link.get("href"))) for link in links]
            url = next((urljoin(url, link.get("href")) for link in tree.cssselect("a.onward")), "")
    json.dump([each.result() for each in records], sys.stdout)


if __name__ == "__main__":
    main()
