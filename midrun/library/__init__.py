"""midrun inside someone's program."""
