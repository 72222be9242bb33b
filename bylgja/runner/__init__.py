"""Carries out run requests, here or on a worker, and holds the watchdog and the scheduler."""
