import pytest

from tests.support.shop import Shop

LONG = ("only_for_what_its_listing_shows", "repeated_cuts", "more_failures_than")


@pytest.fixture
def shop(site, home):
    return Shop(site, home)


@pytest.fixture
def crawled(shop):
    """The shop, with its ten items stored."""
    assert shop.crawl().records_added == 10
    return shop


@pytest.fixture(autouse=True)
def chosen_store(request):
    """Chooses before any other fixture crawls, and sees afterwards that the choice was used."""
    if getattr(request, "param", None) != "postgres":
        yield
        return
    url = request.getfixturevalue("on_postgres")
    server = request.getfixturevalue("postgres")
    yield
    assert server.sql(url, "SELECT 1 FROM runs")


def pytest_generate_tests(metafunc):
    """What the guard and the modes decide must not depend on the store. The long ones take one."""
    is_shared = metafunc.definition.path.stem in ("test_guard", "test_modes")
    if is_shared and not any(words in metafunc.function.__name__ for words in LONG):
        metafunc.parametrize("chosen_store", ["sqlite", "postgres"], indirect=True)
