"""Items in, replies out: channels, readers of recordings and the normalize stage."""
