"""Finds new selectors after a site has been redesigned."""
