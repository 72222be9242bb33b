"""Converts text to the type that a field asks for."""
