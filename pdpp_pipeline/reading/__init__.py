"""Reading any connection by its manifest alone: pages, changes, search, export and MCP."""
