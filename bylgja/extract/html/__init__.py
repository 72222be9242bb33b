"""Parses HTML and finds elements and their text in it."""
