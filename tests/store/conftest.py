import pytest
from click.testing import CliRunner

from bylgja.cli.main import root
from bylgja.store.store import open_store


@pytest.fixture
def store(each_store, home):
    """Each store in turn. A test of one alone is marked `on_sqlite` or `on_postgresql`."""
    with open_store(home.workspace) as store:
        yield store


@pytest.fixture
def cli(home):
    """Runs a command in this process, and checks its exit code."""

    def run(*args, code=0):
        args = ["--home", str(home.path), *map(str, args)]
        result = CliRunner().invoke(root, args, env=home.env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run
