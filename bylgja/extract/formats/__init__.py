"""Reads formats other than web pages, whether they are whole files or pieces of a page."""
