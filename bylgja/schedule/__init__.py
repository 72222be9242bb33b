"""Decides when a schedule is due, claims its occurrences, and edits schedule.yaml."""
