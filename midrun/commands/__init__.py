"""What the commands do. `midrun.cli` imports each only when it is called, so that it starts quickly."""
