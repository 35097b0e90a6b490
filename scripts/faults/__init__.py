"""Runs that injure midrun on purpose, and check that its promises hold."""
