"""`request.public_only`, tried against a site of our own on loopback."""

import pytest

from tests.support.shop import Shop


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_private_start_address_is_refused_before_any_request(site, home, host):
    shop = Shop(site, home, count=2)
    start = [{"url": site.url("/list?page=1").replace("127.0.0.1", host)}]
    shop.configure(sources=start, request={"public_only": True})
    run = shop.crawl()
    assert (run.status, run.cause, site.visits) == ("failed", "config", [])
    assert "request.public_only refuses" in run.detail

    shop.configure(sources=start, request={"public_only": False})
    assert shop.crawl().records_added == 2
