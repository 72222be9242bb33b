"""Writes a config from a URL."""
