"""Fetches pages over HTTP, within a site's rules and the config's limits.

Read `fetcher` (the interface), then `client` (the order of the steps), then `transport`.
"""
