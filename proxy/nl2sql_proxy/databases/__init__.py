"""Opens a database by its URL, for the commands, HTTP and MCP, which hold their own connections."""
