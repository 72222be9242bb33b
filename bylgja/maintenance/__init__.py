"""Checks, backs up, restores, prunes and copies the database."""
