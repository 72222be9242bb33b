import pytest


@pytest.fixture
def routed(home):
    """Writes a config that has only routes."""

    def write(name, *routes, **keys):
        return home.config(name, {"routes": routes, "fields": {name: {"selector": "h1"}}, **keys})

    return write
