"""Reads the values of fields."""
