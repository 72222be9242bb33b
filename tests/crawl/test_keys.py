import pytest

from tests.support.shop import FIELDS, events
from tests.support.site import Reply

BOXES = {"item_selector": ".box"}
BOX_FIELDS = {"title": {"selector": "a"}, "price": {"selector": "b"}}


def keys(shop):
    return [record.key for record in shop.records(include_removed=True)]


def test_tracking_and_session_parameters_make_no_new_record(shop):
    shop.site.fallback = lambda visit: shop.detail(1)
    shop.site["/robots.txt"] = shop.site["/list?page=2"] = ""
    shop.configure(listing={"link_selector": "a", "ignore_params": ["from"]})

    for link in ("/p/1;jsessionid=A", "/p/1;jsessionid=B?utm_source=x#top", "/p/1?from=list"):
        shop.site["/list?page=1"] = f'<a href="{link}">Lamp</a>'
        assert shop.crawl().records_processed == 1

    assert keys(shop) == [shop.site.url("/p/1")]


def test_a_page_that_several_records_link_to_is_fetched_once(shop):
    def listing(*names):
        return "".join(f'<li><a href="/p/1#{name}">{name}</a></li>' for name in names)

    shop.site["/list?page=1"] = listing("a", "b")
    shop.site["/list?page=2"] = listing("c")
    boxes = {"item_selector": "li", "link_selector": "a", "fields": {"name": {"selector": "a"}}}
    shop.configure(listing=boxes, key=["name"])

    assert (shop.crawl().records_added, shop.asked_for()) == (3, [1])
    assert (shop.crawl().records_updated, shop.asked_for()) == (3, [1])
    shop.site["/list?page=1"] = listing("a", "b", "new")
    assert (shop.crawl().records_added, shop.asked_for()) == (1, [1])
    assert {record.values["sku"] for record in shop.records()} == {"S1"}


def test_of_two_items_with_one_key_the_first_wins_even_if_it_is_slower(shop):
    shop.configure(key=["sku"])
    shop.items[2]["sku"] = "S1"
    slow = shop.site.fallback
    shop.site["/p/1"] = lambda visit: type(reply := slow(visit))(reply.body, delay=0.6)

    for _ in range(2):
        run = shop.crawl()
        assert (run.status, run.records_processed, run.records_changed) == ("success", 9, 0)
        assert "key of an earlier" in run.warnings[0]

    assert shop.records()[0].values["title"] == "Lamp 1"


def test_a_null_key_is_an_error(shop):
    shop.configure(key=["sku"])
    shop.items[2]["sku"] = None

    run = shop.crawl()

    assert (run.status, run.records_added, run.errors[0].kind) == ("partial", 9, "key")


def test_a_record_keyed_by_its_page_is_skipped_and_stays_listed_by_its_link(shop):
    shop.configure(key=["sku"])
    shop.crawl()

    for _ in range(2):
        run = shop.crawl(mode="incremental")
        assert (run.records_skipped, run.records_removed, shop.asked_for()) == (10, 0, [])


def test_a_record_that_moves_to_another_link_stays_one_record(shop):
    shop.configure(key=["sku"])
    shop.crawl()
    shop.items[77] = shop.items.pop(1)

    run = shop.crawl()

    assert (run.records_added, run.records_removed, shop.values()) == (0, 0, shop.items)


def test_a_page_that_now_shows_another_key_replaces_its_record(shop):
    shop.configure(key=["sku"])
    shop.crawl()
    shop.items[1]["sku"] = "NEW"

    assert [shop.crawl().records_removed for _ in range(3)] == [0, 1, 0]
    assert shop.values() == shop.items


def test_editing_the_key_rekeys_records_and_their_history(crawled):
    by_link = keys(crawled)
    crawled.configure(key=["sku"])

    crawled.crawl(max_items=1)

    assert keys(crawled) == [f"S{number}" for number in range(1, 11)]
    assert [event["key"] for event in events(crawled.home)] == keys(crawled)
    crawled.configure()
    assert (crawled.crawl().records_added, keys(crawled)) == (0, by_link)


@pytest.mark.parametrize("name", ["code", "_code"])
def test_a_key_of_a_field_that_was_never_stored_doubles_nothing(crawled, name):
    crawled.configure(key=[name], fields={**FIELDS, name: {"selector": ".sku"}})

    runs = [crawled.crawl() for _ in range(2)]

    assert [(run.records_added, run.records_removed) for run in runs] == [(0, 0), (0, 0)]
    assert keys(crawled) == [f"S{number}" for number in range(1, 11)]


def test_boxes_without_a_key_survive_a_new_field(shop):
    shop.configure(listing=BOXES, fields={"title": BOX_FIELDS["title"]})
    shop.crawl()
    shop.configure(listing=BOXES, fields=BOX_FIELDS)

    assert (shop.crawl().records_changed, len(keys(shop))) == (10, 10)


def test_boxes_that_lose_a_field_are_neither_doubled_nor_removed(shop):
    shop.configure(listing=BOXES, fields=BOX_FIELDS)
    shop.crawl()
    before = shop.records()
    for page in (1, 2):
        shop.site[f"/list?page={page}"] = shop.listing(page).replace("b>", "i>")

    assert [shop.crawl().cause for _ in range(2)] == ["layout_changed"] * 2
    assert shop.records() == before


def test_a_box_that_left_goes_with_the_second_complete_run(shop):
    shop.configure(listing=BOXES, fields=BOX_FIELDS, key=["title"])
    shop.crawl()
    del shop.items[4]

    assert [shop.crawl().records_removed for _ in range(2)] == [0, 1]


def test_ignoring_a_parameter_or_no_longer_doing_so_doubles_nothing(shop):
    shop.site["/list?page=1"] = '<a href="/p/1?from=list">Lamp</a>'
    shop.site["/list?page=2"] = ""

    for ignored in ([], ["from"], []):
        shop.configure(listing={"link_selector": "a", "ignore_params": ignored})
        shop.crawl()
        assert keys(shop) == [shop.site.url("/p/1" if ignored else "/p/1?from=list")]


def test_reading_the_key_field_another_way_doubles_nothing(shop):
    shop.configure(key=["sku"])
    shop.crawl()
    shop.configure(key=["sku"], fields={**FIELDS, "sku": {"selector": ".sku", "pattern": r"\d+"}})

    assert (shop.crawl().records_added, keys(shop)) == (0, [str(n) for n in range(1, 11)])


def test_renaming_a_field_of_boxes_without_a_key_doubles_nothing(shop):
    shop.configure(listing=BOXES, fields=BOX_FIELDS)
    shop.crawl()
    shop.configure(
        listing=BOXES, fields={"name": BOX_FIELDS["title"], "price": BOX_FIELDS["price"]}
    )

    assert (shop.crawl().records_added, len(keys(shop))) == (0, 10)


def test_a_dead_link_does_not_remove_a_record_that_lives_at_another(shop):
    shop.configure(key=["sku"])
    shop.crawl()
    shop.items[11] = shop.items[1]
    shop.site["/p/1"] = Reply("", 404)

    assert (shop.crawl().records_removed, next(iter(shop.values()))) == (0, 11)
