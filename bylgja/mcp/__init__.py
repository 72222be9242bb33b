"""The MCP server, which offers bylgja's features as tools for an AI assistant."""
