import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop(site, home):
    return Shop(site, home)


@pytest.fixture
def crawled(shop):
    """The shop, with its ten items stored."""
    assert shop.crawl().records_added == 10
    return shop
