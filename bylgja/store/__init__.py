"""The database. This is the only package that contains SQL."""
