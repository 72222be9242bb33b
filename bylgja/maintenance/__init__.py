"""Looks after the database: the `db` commands, the watchdog's backups, and a lost database."""
