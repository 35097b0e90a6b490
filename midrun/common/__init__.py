"""Plumbing that several packages need. It imports nothing else of midrun."""
