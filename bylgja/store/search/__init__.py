"""The search indexes, and the queries that use them."""
