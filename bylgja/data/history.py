"""Names that the web pages import from here."""

from bylgja.data.changes import latest_changes, record_history, values_now

__all__ = ["latest_changes", "record_history", "values_now"]
