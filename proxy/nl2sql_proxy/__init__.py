"""The ways in to the engine: the wire proxy, the extension, HTTP, MCP and the command line."""
