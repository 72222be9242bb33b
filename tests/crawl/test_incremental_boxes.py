from tests.support.shop import Shop


def test_an_incremental_run_skips_linked_boxes_whose_pages_are_never_read(site, home):
    shop = Shop(site, home)
    listing = {"item_selector": ".box", "link_selector": "a", "follow_links": False}
    shop.configure(listing=listing, fields={"price": {"selector": "b", "type": "number"}})
    shop.crawl()
    shop.items[1]["price"] += 1
    run = shop.crawl(mode="incremental")
    assert (run.status, run.records_changed, run.records_skipped) == ("success", 1, 9)
