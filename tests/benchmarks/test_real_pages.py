import json
import lzma

import pytest

from benchmarks.catalogue import WrongRecords
from benchmarks.real_pages import CONFIG, FIELDS, RealSite
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("runs_in_process")


def page(number):
    return (
        f'<title>Café {number}</title><link rel="canonical" href="/lamps/{number}">'
        f"<h1>Lamp <b>number {number}</b></h1>" + '<b itemprop="price">9</b>' * (number < 3)
    )


@pytest.fixture
def real_site(tmp_path):
    """52 items from twelve pages, which are saved in both forms among files of no use."""
    folder = tmp_path / "pages"
    (folder / "more").mkdir(parents=True)
    for number in range(10):
        (folder / f"more/{number}.html").write_text(page(number), encoding="utf-8")
    row = json.dumps({"html": page(10), "next_html": page(11)})
    (folder / "rows.jsonl.xz").write_bytes(lzma.compress(f"{row}\n".encode()))
    for name, body in {"empty.html": b"", "bare.html": b"<p>\xe9", "a.txt": b"<h1>No"}.items():
        (folder / name).write_bytes(body)
    return RealSite(folder, 52)


@pytest.fixture
def records(real_site, tmp_path, site, home):
    real_site.write(root := tmp_path / "site")
    site["/robots.txt"] = Reply("", 404)
    site.fallback = lambda visit: (root / visit.path[1:]).read_bytes()
    home.env["SITE"] = site.base
    home.config("shop", CONFIG)
    home.crawl("shop")
    return home.records()


def test_every_page_with_a_field_is_used(real_site):
    assert sorted(real_site.pages) == sorted(page(number).encode() for number in range(12))


def test_a_crawl_passes_the_check_and_lost_records_or_values_fail_it(real_site, records, site):
    real_site.check(records, site.base, FIELDS)
    first_text_nodes = [{**record, "heading": "Lamp "} for record in records]
    real_site.check(first_text_nodes, site.base, FIELDS)

    faults = {
        "1 record.s. missing": records[1:],
        "has two records": [records[0], *records],
        "price differs on 3 page": [{**record, "price": None} for record in records],
        "page_title differs on 11 page": [{**it, "page_title": "Café 1"} for it in records],
    }
    for complaint, wrong in faults.items():
        with pytest.raises(WrongRecords, match=complaint):
            real_site.check(wrong, site.base, FIELDS)


def test_a_folder_without_pages_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="has no usable page"):
        RealSite(tmp_path, 10)
