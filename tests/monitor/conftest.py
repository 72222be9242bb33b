import pytest

from bylgja.alerts import raising as alerting
from bylgja.alerts.delivery import deliver
from bylgja.model import clock
from bylgja.notify.destinations import Sender, destinations
from tests.monitor.support import Hook, Station


@pytest.fixture
def station(home, monkeypatch):
    station = Station(home)
    monkeypatch.setattr(clock, "now", station.tick)
    return station


@pytest.fixture
def send_here(monkeypatch):
    """Deliver in this process, which saves starting one for each alert."""

    def start_delivery(workspace):
        deliver(workspace, list(map(Sender, destinations(workspace))))

    monkeypatch.setattr(alerting, "start_delivery", start_delivery)


@pytest.fixture
def hook(home, make_site):
    hook = Hook(make_site())
    home.env["BYLGJA_ALERT_URLS"] = hook.url
    return hook


@pytest.fixture(autouse=True)
def no_swallowed_errors(home):
    """`after_runs` never raises, so a fault in it shows only in the log."""
    yield
    log = home.path / "logs" / "+alerts.log"
    assert not (log.exists() and "Z ERROR " in log.read_text()), log.read_text()
