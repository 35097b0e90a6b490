"""Tools: what one is, where they come from, and how a step of calls is carried out."""
