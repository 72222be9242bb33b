"""Reads what is stored: search, export, stats, changes and runs."""
