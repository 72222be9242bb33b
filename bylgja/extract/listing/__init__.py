"""Reads the items and the next page of a listing."""
