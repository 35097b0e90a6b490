"""The desk's part of the HTTP API: what an operator does with a conversation. The console calls it too."""
