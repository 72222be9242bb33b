"""Turns a request into a page or a reason why not: politely, within limits, and contained."""
