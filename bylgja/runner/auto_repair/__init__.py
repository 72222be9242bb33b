"""Carries out `health.auto_repair`. Start reading at `attempt.py`."""
