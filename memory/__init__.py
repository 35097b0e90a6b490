"""Message values, the store and stored files."""
