"""Scores `repair` on real redesigns: the same content, built with one theme and then another."""
