"""What is SQLite's alone: the file, its full-text index, views, backups, and locks beside it."""
