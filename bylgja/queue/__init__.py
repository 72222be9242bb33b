"""Pending runs: their order, retries and restarts, and the broker that wakes the workers."""
