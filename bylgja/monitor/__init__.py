"""Judges each source's health from its runs, and decides what is worth an alert."""
