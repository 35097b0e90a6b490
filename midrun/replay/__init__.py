"""`midrun replay`: plays recordings, and writes and checks the results."""
