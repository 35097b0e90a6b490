"""The store on SQLite, for one process."""
