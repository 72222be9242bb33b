"""Names that the web pages import from here."""

from bylgja.data.runs import recent_runs
from bylgja.data.sources import all_sources

__all__ = ["all_sources", "recent_runs"]
