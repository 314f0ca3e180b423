"""The ways in that speak no database protocol: HTTP, the console and MCP."""
