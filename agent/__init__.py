"""Sessions and their runs, tools, and the built-in loop with its models."""
