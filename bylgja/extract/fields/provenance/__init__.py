"""Records where and in what form each value was found, and compares a page with that record."""
