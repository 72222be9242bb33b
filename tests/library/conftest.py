import pytest
from click.testing import CliRunner

from bylgja.cli.main import root


@pytest.fixture
def cli(home):
    """Runs a command in this process."""

    def run(*args, code=0):
        words = ["--home", str(home.path), *map(str, args)]
        result = CliRunner().invoke(root, words, env=home.env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def routed(home):
    """Writes a config that has only routes."""

    def write(name, *routes, **keys):
        return home.config(name, {"routes": routes, "fields": {name: {"selector": "h1"}}, **keys})

    return write
