"""The URL library: tagged URLs, their routes and their import."""
