from datetime import timedelta

from bylgja.model import clock
from tests.store.making import sql
from tests.support.shop import Shop


def test_a_record_dated_in_the_future_is_read_again_in_full(site, home):
    shop = Shop(site, home, count=3)
    shop.crawl()
    future = clock.iso(clock.now() + timedelta(days=365))
    sql(home, f"UPDATE records SET crawled_at = '{future}', read_at = '{future}'")
    shop.crawl(mode="incremental")
    assert len(shop.asked_for()) == 3
    assert not any("If-None-Match" in visit.headers for visit in site.visits if "/p/" in visit.path)
    shop.crawl(mode="incremental")
    assert shop.asked_for() == []
