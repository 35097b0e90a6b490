"""Adapters for agents written with other frameworks. Each module needs the extra of its name."""
