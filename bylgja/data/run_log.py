"""Names that the web pages import from here."""

from bylgja.data.runs import run_log

__all__ = ["run_log"]
