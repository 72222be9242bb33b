"""The store in a SQLite file, with its backups and the lock files beside it."""
