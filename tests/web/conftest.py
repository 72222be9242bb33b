import pytest
from jinja2 import FileSystemBytecodeCache

from bylgja.model.errors import BylgjaError
from bylgja.web.app import create_app
from tests.support.shop import Shop
from tests.web.clients import KEY, ApiClient, Dashboard

SCHEDULES = """\
# Ours. Keep this comment.
defaults: {timezone: UTC}
verticals:
  retail:
    full_crawl: "0 3 * * 0"
schedules:
  prices:
    source: shop  # and this one
    frequency: daily
    at: "09:00"
"""


@pytest.fixture
def shop(site, home):
    home.workspace.env_file.write_text(f"BYLGJA_API_KEY={KEY}\n")
    home.workspace.schedule_file.write_text(SCHEDULES)
    return Shop(site, home, count=3)


@pytest.fixture(scope="session")
def compiled_templates(tmp_path_factory):
    return FileSystemBytecodeCache(str(tmp_path_factory.mktemp("templates")))


@pytest.fixture
def app(home, shop, compiled_templates):
    app = create_app(lambda: home.workspace)
    app.jinja_env.bytecode_cache = compiled_templates
    return app


@pytest.fixture
def api(app):
    return ApiClient(app)


@pytest.fixture
def dashboard(app):
    dashboard = Dashboard(app)
    dashboard.sign_in()
    return dashboard


@pytest.fixture
def tasks_in_process(monkeypatch, runs_in_process):
    """Carry out each task before its request is answered, and spare it a process."""

    def run(task, work, reports_progress):
        try:
            task.result = work(on_progress=lambda _: None) if reports_progress else work()
        except BylgjaError as error:
            task.error = str(error)
        task.ended.set()

    monkeypatch.setattr("bylgja.web.actions.tasks._start_thread", run)
