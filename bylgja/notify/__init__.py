"""Delivers messages to the places that the user named."""
