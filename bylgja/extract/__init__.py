"""Turns pages into values. Pure functions: nothing here does I/O."""
