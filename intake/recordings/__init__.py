"""Readers of recorded conversations."""
