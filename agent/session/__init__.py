"""A session's transactions: what happens when a message arrives, a run reads or ends, or a person takes over."""
