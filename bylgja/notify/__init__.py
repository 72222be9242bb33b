"""Delivers messages to the destinations that the user has configured."""
