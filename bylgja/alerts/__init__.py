"""Decides which alerts to raise, stores them, and sends them."""
