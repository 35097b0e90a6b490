"""`midrun mcp`: an MCP server through which an AI client builds and tests a bot."""
