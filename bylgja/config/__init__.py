"""Reads the workspace's files into frozen, typed values."""
