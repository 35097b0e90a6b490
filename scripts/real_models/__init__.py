"""Checks against real language models."""
