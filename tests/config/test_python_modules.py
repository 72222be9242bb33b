"""The shipped example, on real pages: Debian's copy of Python's documentation."""

import shutil
import zlib
from collections import Counter
from pathlib import Path

from tests.support.home import ROOT
from tests.support.needs import need
from tests.support.site import Reply

DOCS = Path("/usr/share/doc/python3.11/html")


def pages_by_module():
    """From Sphinx's own inventory, which the crawl never sees."""
    packed = (DOCS / "objects.inv").read_bytes().split(b"\n", 4)[4]
    rows = (line.split() for line in zlib.decompress(packed).decode().splitlines())
    return {row[0]: "/" + row[3].partition("#")[0] for row in rows if row[1] == "py:module"}


def test_each_module_is_one_record_and_each_page_is_fetched_once(home, site):
    need((DOCS / "objects.inv").is_file(), "the package python3.11-doc")

    def serve(visit):
        file = DOCS / visit.path.lstrip("/")
        return file.read_bytes() if file.is_file() else Reply("", 404)

    site.fallback = serve
    shutil.copy(ROOT / "configs/examples/python-modules.json", home.path / "configs")
    home.env |= {"PYTHON_DOCS_URL": site.base, "PYTHON_DOCS_RATE": "0"}

    run = home.crawl("python-modules")

    expected, records = pages_by_module(), home.records()
    assert run["status"] == "success"
    assert sorted(record["module"] for record in records) == sorted(expected)
    assert Counter(site.paths()) == Counter(
        {*expected.values(), "/py-modindex.html", "/robots.txt"}
    )
    by_name = {record["module"]: record for record in records}
    assert by_name["json"]["synopsis"] == "Encode and decode the JSON format."
    assert by_name["json"]["page_title"] == "json — JSON encoder and decoder"
    assert by_name["json"]["source_file"] == "Lib/json/__init__.py"
    assert (by_name["crypt"]["platforms"], by_name["crypt"]["deprecated"]) == (["Unix"], True)
    assert (by_name["json"]["platforms"], by_name["json"]["deprecated"]) == ([], False)
