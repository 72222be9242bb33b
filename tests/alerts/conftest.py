import pytest

from bylgja.alerts import raising
from bylgja.alerts.delivery import deliver
from tests.health.support import Hook, no_swallowed_errors, station  # noqa: F401


@pytest.fixture
def send_here(monkeypatch):
    """Deliver in this process, which saves starting one for each alert."""
    monkeypatch.setattr(raising, "start_delivery", deliver)


@pytest.fixture
def hook(home, make_site):
    hook = Hook(make_site())
    home.env["BYLGJA_ALERT_URLS"] = hook.url
    return hook
