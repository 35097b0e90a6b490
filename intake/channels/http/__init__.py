"""The HTTP API: any program posts messages, and polls for replies or has them pushed to a callback."""
