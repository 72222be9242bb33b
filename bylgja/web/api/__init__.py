"""The HTTP API. Each view's docstring is its summary in the OpenAPI description."""
