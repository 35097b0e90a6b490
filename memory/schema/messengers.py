"""The migration for channels that catch up after downtime."""

SQL = """
CREATE TABLE bookmarks (
    route TEXT PRIMARY KEY,
    began_at DOUBLE PRECISION NOT NULL,
    heard_until DOUBLE PRECISION NOT NULL
)
"""
