"""Decides which alerts to raise, stores them, and sends them.

Start at `raising`. It applies the rules in `incidents` and `watch`, and `delivery` sends the alerts
that result. `summary` writes the report on the whole workspace.
"""
