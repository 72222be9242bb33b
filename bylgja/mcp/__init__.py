"""The MCP server: the actions, as tools for an assistant."""
