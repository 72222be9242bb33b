"""Renders pages in Chromium. `renderer` is the interface, and imports Playwright only on use."""
