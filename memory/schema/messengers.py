"""The migration for channels that catch up after downtime, or deliver a message again."""

SQL = """
CREATE TABLE bookmarks (
    route TEXT PRIMARY KEY,
    began_at DOUBLE PRECISION NOT NULL,
    heard_until DOUBLE PRECISION NOT NULL
);
CREATE TABLE erased (item_hash TEXT PRIMARY KEY, erased_at DOUBLE PRECISION NOT NULL)
"""
