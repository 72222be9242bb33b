"""Writes and mends configs: what `preview`, `new` and `repair` work out from pages."""
