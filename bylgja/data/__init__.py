"""Reads what is stored (search, export, stats, changes and runs), and undoes a run."""
