"""Tries a config on a few pages without storing anything."""
