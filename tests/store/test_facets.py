"""The smaller parts of the store behave alike on both databases."""

from bylgja.model.alerts import Incident, Message
from bylgja.model.library import LibraryUrl, UrlResult
from bylgja.model.schedules import Watermark
from tests.store.making import day


def test_a_watermark_takes_the_place_of_an_older_one(store):
    for number in (1, 2, 1):
        store.claims.set_mark("daily", Watermark("timing", day(number)))
    assert store.claims.marks() == {"daily": Watermark("timing", day(1))}


def test_an_alert_waits_until_every_destination_has_it(store):
    store.alerts.add(Message("failing", ("shop",), "Title\x00", "Body"), day(1))
    [alert] = store.alerts.undelivered()
    store.alerts.note_failed(alert.id, "b", "refused")
    store.alerts.note_reached(alert.id, {"a"}, {"a", "b"}, day(1))
    assert [each.attempts for each in store.alerts.undelivered()] == [1]
    store.alerts.note_reached(alert.id, {"b"}, {"a", "b"}, day(2))
    assert [each.delivered_at for each in store.alerts.recent(5)] == [day(2)]
    store.alerts.prune(day(3))
    store.alerts.set_incident(Incident("shop", day(1), None))
    store.alerts.set_cursor("shop", 2**40)
    assert (store.alerts.recent(5), store.alerts.cursors()) == ([], {"shop": 2**40})
    assert store.alerts.incidents() == {"shop": Incident("shop", day(1), None)}


def test_library_urls_keep_their_order_tags_and_last_result(store):
    b, a, c = (f"https://{name}.example/" for name in "bac")
    urls = [LibraryUrl(url, {"z": 1, "a": 2}, ("x", "y")) for url in (b, a, c)]
    assert (store.library.add(urls, day(1)), store.library.add(urls, day(2))) == (3, 0)
    result = UrlResult(a, day(2), "run", "shop", "failed", None)
    store.library.note_results([result])
    store.library.untag([(b, "x")])
    store.library.remove([c])
    listed = store.library.page(["x", "domain:b.example"], None, 0)
    assert [(each.url, each.tags[:-1], each.last) for each in listed] == [
        (b, ("y",), None),
        (a, ("x", "y"), result),
    ]
    assert store.library.select([], ["a.example"]) == [LibraryUrl(a, {"z": 1, "a": 2})]
