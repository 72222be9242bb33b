"""The database, and the only place that holds SQL."""
