import pytest

from bylgja.store.store import open_store


@pytest.fixture
def store(each_store, home):
    """Each store in turn. A test of one alone is marked `on_sqlite` or `on_postgresql`."""
    with open_store(home.workspace) as store:
        yield store
