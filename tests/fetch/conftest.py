import itertools

import pytest
import responses

from bylgja.config.source import Origin, RequestOptions, Source
from bylgja.config.workspace import Workspace
from bylgja.extract.reader import HtmlReader
from bylgja.fetch import client
from bylgja.fetch.fetcher import Fetcher
from tests.fetch.support import MemoryBook, MockSite


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr(client, "_FIRST_BACK_OFF_SECONDS", 0.01)


@pytest.fixture
def make_mock_site():
    """Make sites that need no socket. Two with the same host differ in their port."""
    ports = itertools.count(8001)
    with responses.RequestsMock(assert_all_requests_are_fired=False) as mock:
        yield lambda host="shop.example": MockSite(mock, f"http://{host}:{next(ports)}")


@pytest.fixture
def mock_site(make_mock_site):
    return make_mock_site()


@pytest.fixture
def book():
    return MemoryBook()


@pytest.fixture
def make_fetcher(tmp_path, book):
    """A fetcher for these start URLs. Unless told otherwise: no pace, retries or robots.txt."""
    fetchers = []

    def make(*urls, source=None, variables=None, hosts=None, **request):
        options = RequestOptions(**{"rate_limit": 0, "retries": 0, "robots": False, **request})
        origins = tuple(Origin("url", url) for url in urls)
        config = Source(
            "shop",
            tmp_path / "shop.json",
            **{"origins": origins, **(source or {})},
            request=options,
        )
        workspace = Workspace(tmp_path, variables or {})
        fetchers.append(Fetcher(config, workspace, book, HtmlReader(), **(hosts or {})))
        return fetchers[-1]

    yield make
    for fetcher in fetchers:
        fetcher.close()
