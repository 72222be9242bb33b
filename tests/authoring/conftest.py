from dataclasses import replace

import pytest

from bylgja.fetch import pace


@pytest.fixture
def unpaced(monkeypatch):
    """A new config keeps the polite pace, at which a test would mostly wait."""
    start = pace.Pacer.__init__

    def without_limit(self, options, *rest):
        start(self, replace(options, rate_limit=0), *rest)

    monkeypatch.setattr(pace.Pacer, "__init__", without_limit)
