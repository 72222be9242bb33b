"""Frozen values, errors, URLs and the clock: the words that every layer shares."""
