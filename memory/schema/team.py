"""The migration for a console that a team shares."""

SQL = "SELECT 1"
