from hashlib import sha256

import pytest

from bylgja.authoring.preview.command import preview
from tests.support.shop import BLOCK_PAGE, FIELDS
from tests.support.site import Reply

LINK = {"selector": "a.file", "attr": "href", "type": "url", "download": True}
HEADERS = {"Content-Type": "application/pdf", "Content-Disposition": "inline; filename=../../x"}


def pdf(content):
    return Reply(content, headers=HEADERS)


@pytest.fixture
def shop(shop):
    """Items 1 and 2 link to one URL, and item 3 to the same content at another."""
    shop.items = {number: shop.items[number] for number in (1, 2, 3)}
    for number, name in ((1, "a.pdf"), (2, "a.pdf"), (3, "b.pdf")):
        shop.site[f"/p/{number}"] = shop.detail(number) + f'<a class="file" href="/f/{name}">x</a>'
        shop.site[f"/f/{name}"] = pdf(b"first")
    shop.configure(fields=FIELDS | {"file": LINK}, request={"retries": 0, "max_bytes": 1000})
    return shop


def files(shop):
    return sorted(each.read_bytes() for each in (shop.home.path / "data/files").iterdir())


def statuses(shop, start="/f/"):
    return sorted(visit.status for visit in shop.site.visits if visit.path.startswith(start))


def test_a_file_is_saved_once_by_its_hash_and_not_fetched_again_until_it_changes(shop):
    assert shop.crawl().status == "success"
    digest = sha256(b"first").hexdigest()
    assert shop.values()[1]["file"] == {
        "url": shop.site.url("/f/a.pdf"),
        "path": f"data/files/{digest}",
        "sha256": digest,
        "bytes": 5,
        "content_type": "application/pdf",
    }
    assert (files(shop), statuses(shop)) == ([b"first"], [200, 200])
    assert (shop.crawl().records_changed, statuses(shop)) == (0, [304, 304])
    shop.site["/f/b.pdf"] = pdf(b"second")
    assert (shop.crawl().records_changed, statuses(shop, "/p/")) == (1, [304] * 3)
    assert files(shop) == [b"first", b"second"]


def test_a_deleted_file_is_fetched_again(shop):
    shop.crawl()
    (shop.home.path / shop.values()[1]["file"]["path"]).unlink()
    assert (shop.crawl().records_changed, files(shop)) == (0, [b"first"])


@pytest.mark.parametrize("reply", [Reply("", 500), pdf(b"x" * 1001), BLOCK_PAGE, "<p>Log in</p>"])
def test_a_failed_download_keeps_the_stored_file(shop, reply):
    shop.crawl()
    before = shop.values()
    shop.site["/f/a.pdf"] = reply
    run = shop.crawl()
    assert (run.status, run.error_count) == ("partial", 1)
    assert (shop.values(), files(shop)) == (before, [b"first"])


def test_a_missing_file_is_null_until_it_comes(shop):
    del shop.site["/f/b.pdf"]
    assert (shop.crawl().status, shop.values()[3]["file"]) == ("success", None)
    shop.site["/f/b.pdf"] = pdf(b"late")
    shop.crawl()
    assert shop.values()[3]["file"]["bytes"] == 4


def test_lists_nested_fields_and_listing_fields_are_downloaded_too(shop):
    nested = {"selector": "body", "multiple": True, "fields": {"file": LINK}}
    listed = {"page": LINK | {"selector": "a"}}
    listing = {"item_selector": ".box", "link_selector": "a", "fields": listed}
    fields = {"all": LINK | {"multiple": True}, "nested": nested}
    shop.configure(listing=listing, fields=FIELDS | fields)
    shop.crawl()
    first = shop.values()[1]
    assert first["all"] == [first["nested"][0]["file"]]
    assert (first["all"][0]["bytes"], first["page"]["content_type"]) == (5, "text/html")
    for mode in ("shallow", "full"):
        run = shop.crawl(mode=mode)
        assert (run.status, run.records_changed, shop.values()[1]) == ("success", 0, first)


def test_neither_preview_nor_a_filtered_record_downloads(shop):
    shop.configure(fields=FIELDS | {"file": LINK}, filter="sku == 'S3'")
    shown = preview(shop.home.workspace, "shop").records[2].fields["file"]
    assert (shown.value["url"], statuses(shop)) == (shop.site.url("/f/b.pdf"), [])
    shop.crawl()
    assert "/f/a.pdf" not in shop.site.paths()
