import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home
from tests.support.site import Site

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
