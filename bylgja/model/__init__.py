"""Frozen values, errors, URLs and the clock: what every other package may use."""
