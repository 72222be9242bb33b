import pytest

from bylgja.alerts import raising
from bylgja.alerts.delivery import deliver
from bylgja.notify.destinations import Sender, destinations
from tests.health.support import Hook, no_swallowed_errors, station  # noqa: F401


@pytest.fixture
def send_here(monkeypatch):
    """Deliver in this process, which saves starting one for each alert."""

    def start_delivery(workspace):
        deliver(workspace, list(map(Sender, destinations(workspace))))

    monkeypatch.setattr(raising, "start_delivery", start_delivery)


@pytest.fixture
def hook(home, make_site):
    hook = Hook(make_site())
    home.env["BYLGJA_ALERT_URLS"] = hook.url
    return hook
