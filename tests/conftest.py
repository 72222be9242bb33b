import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home
from tests.support.in_process import keep_runs_in_process
from tests.support.scratch import in_memory
from tests.support.servers import postgres_server
from tests.support.site import Site

# As in the program itself. By default, collecting garbage takes a tenth of the tests' time.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# The developer's own settings and proxies must not reach a test.
for name in list(os.environ):
    if name.startswith("BYLGJA_") or name.lower().endswith("_proxy"):
        del os.environ[name]

if folder := in_memory():
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", folder)  # where `tmp_path` is made


@pytest.fixture
def make_site():
    sites = []

    def make(*args, **options):
        sites.append(Site(*args, **options))
        return sites[-1]

    yield make
    for site in sites:
        site.close()


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path / "home")
    yield home
    home.close()


@pytest.fixture
def cli(home):
    return home.cli


@pytest.fixture
def runs_in_process(monkeypatch):
    """Spare each run its process. Not for a test of signals, timeouts, memory or the browser."""
    keep_runs_in_process(monkeypatch)


@pytest.fixture(autouse=True)
def no_second_parser(monkeypatch):
    """In this process the test's own server counts as load, so one would start by chance."""
    monkeypatch.setattr("bylgja.crawl.second_parser.STARTS_FROM_LOAD", float("inf"))


@pytest.fixture(scope="session", autouse=True)
def compiled_playwright(tmp_path_factory):
    """Have Node.js compile Playwright's driver once, and not for each browser."""
    os.environ["NODE_COMPILE_CACHE"] = str(tmp_path_factory.mktemp("node"))


@pytest.fixture(scope="session")
def postgres():
    """One server for each test process, started when a test first needs it."""
    with postgres_server() as server:
        yield server


@pytest.fixture
def on_postgres(home, postgres):
    """Gives `home` a database of its own on PostgreSQL, and returns its URL."""
    with postgres.database() as url:
        home.env["BYLGJA_DB"] = url
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request):
    """Runs the test on both stores. Name it before any fixture that opens the store."""
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param


def pytest_collection_modifyitems(items):
    """A long test that starts late keeps the other workers idle at the end."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
    for item in items:
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(600))


def pytest_collection_finish():
    """Or each full collection of garbage walks through every module and test again."""
    gc.freeze()
