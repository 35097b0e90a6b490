"""The migration for approvals, vouched-for context, and senders who are still typing."""

SQL = """
CREATE TABLE approvals (
    id {id},
    session_id BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    history_after BIGINT NOT NULL,
    asked_by BIGINT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'waiting',
    decided_by TEXT,
    decided_at DOUBLE PRECISION,
    alerted BIGINT NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX approvals_all ON approvals (session_id, id);
CREATE INDEX approvals_open ON approvals (expires_at) WHERE state IN ('waiting', 'approved');
CREATE TABLE contexts (session_id BIGINT, sender_id TEXT, facts TEXT NOT NULL, PRIMARY KEY (session_id, sender_id));
ALTER TABLE runs ADD COLUMN typing_at DOUBLE PRECISION
"""
