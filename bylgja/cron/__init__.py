"""Writes, checks and removes the cron file."""
