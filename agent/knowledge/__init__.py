"""Finds passages in the team's documents."""
