import re

from bylgja.model import clock
from tests.support.shop import FIELDS
from tests.support.site import Reply
from tests.web.clients import text_of
from tests.web.test_pages import MARKUP, link


def test_a_price_that_vanishes_leaves_a_gap_and_is_not_called_the_latest(dashboard, shop):
    def chart_after(price):
        shop.items[1]["price"] = price
        shop.crawl(accept=True)
        return dashboard.open(link(dashboard.open("/records"), "Lamp 1")).find_class("chart")

    assert not chart_after(20)
    [chart] = chart_after(None)
    assert "no value since" in chart.text_content() and "latest" not in chart.text_content()
    [chart] = chart_after(30)
    assert "latest 30" in chart.text_content() and len(chart.find_class("gap")) == 1
    assert chart.xpath(".//path[not(@class)]/@d")[0].count("M") == 2


def test_the_matches_are_counted_across_pages(each_store, dashboard, shop, monkeypatch):
    def count(query):
        return dashboard.open(f"/records?limit=1&{query}").find_class("matches")[0].text

    shop.crawl()
    queries = ("", "where=price>11", "q=S2", "q=lamp&offset=2")
    assert list(map(count, queries)) == ["3 matches", "2 matches", "1 match", "3 matches"]
    monkeypatch.setattr("bylgja.web.pages._MATCHES_COUNTED", 2)
    assert (count("q=lamp"), count("")) == ("More than 2 matches", "3 matches")


def test_as_of_leads_from_the_search_to_the_record_as_it_was_and_back(dashboard, shop):
    shop.crawl()
    then = clock.iso(clock.now())
    shop.items[1]["price"] = 12.5
    shop.crawl()
    found = dashboard.open(f"/records?as_of={then}&where=price=11")
    past = dashboard.open(link(found, "Lamp 1"))
    assert "data as of" in text_of(past) and "12.5" not in text_of(past)
    assert "12.5" in text_of(dashboard.open(link(past, "Show it as it is now")))
    assert "No records match" in text_of(dashboard.open(link(found, "Show it as it is now")))
    too_early = re.sub("as_of=[^&]*", "as_of=2001-01-01", link(found, "Lamp 1"))
    assert "had no record" in text_of(dashboard.open(too_early, status=404))


def test_nested_values_are_laid_out_and_a_download_is_only_an_attachment(dashboard, shop):
    rows = "".join(f"<li><b>{size}</b><i>&lt;u&gt;</i></li>" for size in "SM")
    shop.site["/p/1"] = f"{shop.detail(1)}<ul>{rows}</ul><a href='/my%20manual.html'>Manual</a>"
    shop.site["/my%20manual.html"] = Reply(MARKUP)
    parts = {"size": {"selector": "b"}, "note": {"selector": "i"}}
    sizes = {"selector": "li", "multiple": True, "fields": parts, "optional": True}
    manual = {"selector": "a", "attr": "href", "type": "url", "download": True}
    shop.configure(fields=FIELDS | {"sizes": sizes, "manual": manual | {"optional": True}})
    shop.crawl()
    listing = dashboard.open("/records")
    assert "sizes 2 items manual my manual.html" in text_of(listing)
    page = dashboard.open(link(listing, "Lamp 1"))
    assert page.xpath("//ul[@class='items']/li/dl/dd//bdi/text()") == ["S", "<u>", "M", "<u>"]
    reply = dashboard.client.get(link(page, "my manual.html"), buffered=True)
    assert (reply.text, reply.mimetype) == (MARKUP, "application/octet-stream")
    assert reply.headers["Content-Disposition"] == "attachment; filename=my_manual.html"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"
    for name in ("0" * 64, "..", "..%2F..%2F.env"):
        dashboard.open(f"/files/{name}", status=404)
