"""The router, the loop, tools and model adapters."""
