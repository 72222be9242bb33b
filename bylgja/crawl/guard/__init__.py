"""Keeps a bad run from damaging good records."""
